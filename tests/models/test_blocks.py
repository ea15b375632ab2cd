"""The block layer on Spark, against the same programs in this process."""

import gc
import pickle
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyspark import SparkConf, SparkFiles
from pyspark.sql import functions as F
from tables import dataset, table
from twins import blocked, dense_of, random_ratings

from trustrec_spark.als.embedding import AlsInputs
from trustrec_spark.als.implicit import ImplicitObjective
from trustrec_spark.als.loop import alternate
from trustrec_spark.blocks import exchange, sizing
from trustrec_spark.blocks.connect import PIECE_BYTES
from trustrec_spark.blocks.exchange import all_sum, fetch, interleave, share, transpose
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.blocks.sizing import Size, available_cores, block_count
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.spool import SMALLEST, Spool
from trustrec_spark.blocks.values import Grid, in_one_task, shuffle, unzip, zip_map

LARGE = np.arange(SMALLEST, dtype=np.float32)


@pytest.fixture(params=["in process", "piped", "mapped"])
def grid(request, spark):
    return (
        Grid(3) if request.param == "in process" else SparkGrid(spark, 3, request.param == "mapped")
    )


def cached_rdds(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


@pytest.mark.connect
def test_exchanges_equal_their_dense_twins(grid, monkeypatch):
    ratings = random_ratings(0, 11, 7, 0.5)
    dense, matrix = np.nan_to_num(ratings), blocked(grid, ratings)
    assert_array_equal(dense_of(share(transpose(matrix, 7)).value, 11), dense.T)
    wanted = [[10, 0, 10], [], [4, 5]]
    found = fetch(matrix, grid.of([np.array(ids, int) for ids in wanted])).collect()
    for ids, rows in zip(wanted, found, strict=True):
        assert sorted(rows.ids) == sorted(set(ids))
        assert_array_equal(dense_of(rows.rows, 7)[rows.index[ids]], dense[ids])
    sums = matrix.map(lambda rows: np.bincount(rows.columns, rows.values, 7))
    for size in (0, exchange.DRIVER_BYTES):
        assert_array_equal(all_sum(sums, size), dense.sum(axis=0))


@pytest.mark.connect
def test_values_larger_than_a_row_arrive_whole(spark):
    grid, large = SparkGrid(spark, 3), np.arange(PIECE_BYTES // 3)
    own = zip_map(lambda values, block: values + block.index, grid.broadcast(large), grid.each())
    total = shuffle(own.cache().map(lambda values: [values] * 3)).map(sum)
    assert_array_equal(total.collect()[2], 3 * large + 3)


@pytest.mark.connect
@pytest.mark.parametrize("level", ["once", "checkpoint"])
def test_one_task_keeps_a_value_and_sends_messages(grid, level):
    parts = grid.each().map(lambda block: (block.index, [(block.index, to) for to in range(3)]))
    kept, received = grid.store(parts, 1, level, sent=1)
    assert zip_map(lambda *both: both, kept, received).collect() == [
        (block, [(sender, block) for sender in range(3)]) for block in range(3)
    ]


def test_a_step_is_sent_only_what_it_reads(spark):
    grid = SparkGrid(spark, 2)

    class Unreadable:
        def __reduce__(self):
            return int, ("not a number",)

    good, bad = unzip(grid.each().map(lambda block: (block.index, Unreadable())))
    assert good.map(lambda index: index + 1).collect() == [1, 2]
    with pytest.raises(ValueError, match="not a number"):
        bad.collect()


def test_one_block_takes_a_program_in_one_job(spark):
    @in_one_task
    def doubled(values, times):
        for _ in range(times):
            values = zip_map(np.add, values, values.grid.broadcast(values.reduce()))
        return values

    spark.sparkContext.setJobGroup("one task", "")
    assert doubled(SparkGrid(spark, 1).of([1]), times=5).collect() == [32]
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup("one task")) == 1
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    assert doubled(SparkGrid(spark, 2).of([1, 0]), times=2).collect() == [5, 4]


def test_what_is_released_is_freed_and_can_be_computed_again(spark):
    def folders():
        return set(Path(SparkFiles.getRootDirectory()).glob("trustrec-*")) - earlier

    earlier = set()
    earlier, cached, grid = folders(), cached_rdds(spark), SparkGrid(spark, 2)
    own = grid.each().map(lambda block: LARGE * (block.index + 1)).cache()
    total = shuffle(own.map(lambda values: [values] * 2)).map(sum).cache("checkpoint")
    assert_array_equal(total.collect()[1], 3 * LARGE)
    assert (len(folders()), len(cached_rdds(spark) - cached)) == (3, 2)
    grid.release(0, keep=[total])
    assert (len(folders()), len(cached_rdds(spark) - cached)) == (1, 1)
    grid.release_all()
    assert not folders() | (cached_rdds(spark) - cached)
    assert_array_equal(total.collect()[0], 3 * LARGE)
    del grid, own, total
    deadline = time.monotonic() + 60
    while folders() and time.monotonic() < deadline:
        gc.collect()
        spark._jvm.System.gc()
        time.sleep(0.2)
    assert not folders()


def test_a_long_loop_holds_a_few_iterations_and_equals_its_twin(spark):
    events = [(0, 0, 5), (0, 1, 1), (1, 1, 2), (1, 2, 4), (2, 0, 3), (2, 2, 3)]
    objective, cached, fits = ImplicitObjective((1, 5), 2, 5, 0.5), cached_rdds(spark), []
    for blocks in (2, 1):
        data = dataset(spark, events, blocks=blocks)
        found = alternate(objective, AlsInputs(data.blocks).sides, 100).collect()
        fits.append(interleave([fit.users for fit in found]))
        assert len(cached_rdds(spark) - cached) < 15
        data.blocks.release(everything=True)
    assert_allclose(*fits, atol=1e-4)  # BLAS rounds a lone row differently


def test_the_ratings_are_cut_once_also_when_suspects_are_left_out(spark):
    data = dataset(spark, [(0, 0, 5, 10), (0, 1, 4, 20), (1, 1, 3, 30), (2, 0, 2, 40)], blocks=2)
    suspects = [(0, False, [0]), (1, True, None), (2, False, [])]
    clean = data.without(table(spark, suspects, "user int, flagged boolean, held_items array<int>"))
    assert clean.blocks.grid is data.blocks.grid
    assert clean.blocks.whole.ratings is data.blocks.ratings
    assert_array_equal(dense_of(share(clean.blocks.ratings).value, 2), [[0, 4], [0, 0], [2, 0]])
    assert [list(times) for times in clean.blocks.times.collect()] == [[20, 40], []]
    for kept in (clean.events, clean.pairs):
        assert sorted(row[:2] for row in kept.collect()) == [(0, 1), (2, 0)]


def test_a_settled_grouping_is_not_computed_again(spark):
    clock = F.expr("java_method('java.lang.System', 'nanoTime')")
    once = settled(spark.range(10).groupBy("id").count().withColumn("when", clock), "id")
    assert sorted(once.collect()) == sorted(once.select("*").collect())


def test_large_arrays_go_by_file_and_each_reader_has_its_own_copy(tmp_path):
    spool, content = Spool(str(tmp_path)), (LARGE, LARGE[:5].copy(), pa.array(LARGE), "text")
    record = pickle.dumps(spool.park(content))
    assert len(record) < 2000
    assert len(list(spool.folder.iterdir())) == 2
    pickle.loads(record)[0][:] = 0
    for ours, theirs in zip(pickle.loads(record), content, strict=True):
        assert_array_equal(ours, theirs)
    assert Spool(None).park(content) is content


def sized(ratings, **rest):
    return Size(ratings, ratings // 100, ratings // 300, **rest)


@pytest.mark.parametrize("cores", [1, 2, 32, 200])
def test_the_block_count_rises_steadily_and_bounds_a_task(cores):
    sizes = [sized(int(ratings)) for ratings in np.geomspace(1e3, 1e10, 1500)]
    counts = [block_count(size, cores) for size in sizes]
    assert counts[0] == 1
    assert all(a <= b <= max(a + 2, 1.35 * a) for a, b in pairwise(counts))
    assert all(size.bytes / n <= sizing.TASK_BYTES for size, n in zip(sizes, counts, strict=True))


def test_the_block_count_follows_the_cores_the_rank_and_the_lists():
    assert [block_count(sized(10**7), cores) for cores in (1, 2, 4, 200)] == [1, 2, 4, 7]
    assert block_count(sized(10**5), 200) == 1
    usual = block_count(sized(10**8), 2)
    assert usual < block_count(sized(10**8, rank=512), 2) < block_count(sized(10**8, top_n=1000), 2)


@pytest.mark.parametrize(
    ("settings", "cores"),
    [
        ({}, 2),
        ({"cores.max": 48}, 48),
        ({"executor.instances": 10, "executor.cores": 4}, 40),
        ({"dynamicAllocation.enabled": "True", "dynamicAllocation.maxExecutors": 30}, 30),
        ({"dynamicAllocation.enabled": "true"}, sizing.UNLIMITED_CORES),
        ({"default.parallelism": 2, "cores.max": 48}, 2),
    ],
)
def test_cores_that_have_yet_to_start_count(spark, settings, cores):
    conf = SparkConf(False).setAll([(f"spark.{key}", value) for key, value in settings.items()])
    context = SimpleNamespace(defaultParallelism=2)
    assert available_cores(SimpleNamespace(_jsc=None, sparkContext=context, conf=conf)) == cores
