import polars as pl

from p2prec.data.loading import load, save_frame
from p2prec.data.settings import DataSettings

ROWS = pl.DataFrame(
    [(f"u{user}", f"i{(user + step) % 9}") for user in range(40) for step in range(4)],
    schema=["user", "item"],
    orient="row",
)


def sampled(rows=ROWS, seed=0, **settings):
    return load(DataSettings(**{"sample_users": 10, "min_interactions": 1} | settings), seed, rows)


def test_a_sample_follows_its_own_seed_alone():
    sample = sampled()
    assert (sample.users, sample.interactions) == (10, 40)
    assert "Took a sample of 10 of the 40 users (data.sample_seed=0)." in sample.notes
    assert sampled(ROWS.reverse(), seed=3).fingerprint == sample.fingerprint
    assert sampled(sample_seed=1).user_ids != sample.user_ids
    assert set(sample.user_ids) < set(sampled(sample_users=20).user_ids)


def test_the_filter_counts_within_the_sample():
    assert sampled(sample_users=40, min_interactions=4).users == 40
    assert sampled(min_interactions=3).interactions < 40


def test_a_sample_of_more_than_there_are_keeps_everyone():
    assert "data.sample_users=41 keeps all 40 users." in sampled(sample_users=41).notes


def test_a_saved_frame_gives_the_same_sample(tmp_path):
    settings = DataSettings(sample_users=10, sample_seed=2, min_interactions=1)
    saved = save_frame(settings, ROWS, tmp_path / "rows.parquet")
    assert load(saved, 0).fingerprint == sampled(sample_seed=2).fingerprint
