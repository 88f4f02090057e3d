"""Two CUDA ranks over NCCL, sharded with FSDP2, against one process on the CPU. One GPU is enough."""

import pytest

from tests.train.cases import CASES, assert_as_on_one_cpu, make_jobs, run_on_two_ranks


@pytest.fixture(scope="module")
def jobs(gpu, tmp_path_factory, tiny_model, door_guesser):
    folder = tmp_path_factory.mktemp("ranks")
    jobs = make_jobs(folder, tiny_model, door_guesser, device="cuda")
    run_on_two_ranks(jobs, folder, "cpu:gloo,cuda:nccl")
    return jobs


@pytest.mark.parametrize("name", CASES)
def test_two_cuda_ranks_give_the_result_of_one_cpu(jobs, tmp_path, name):
    assert_as_on_one_cpu(name, jobs[name], tmp_path)
