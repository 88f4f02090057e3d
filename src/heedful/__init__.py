"""Does a language agent act on its task, or on habit?"""
