//! Two months of invented usage. The same day always gets the same figures.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

use super::dataplanes::NODES;
use super::ledger::{Counters, Ledger, Source};

const DAYS: i64 = 62;
const SECONDS_A_DAY: i64 = 24 * 60 * 60;

/// A name, and the price of a thousand input tokens in micro-USD.
type Model = (&'static str, i64);

const LARGE: Model = ("atlas-large", 5_000);
const MEDIUM: Model = ("atlas-medium", 3_000);
const SMALL: Model = ("atlas-small", 800);
const CODER: Model = ("forge-coder", 1_250);

/// Team, user, model, and thousands of input tokens on a usual day.
const WORKLOADS: [(&str, &str, Model, i64); 17] = [
    ("platform", "priya", LARGE, 7_400),
    ("platform", "tomas", CODER, 21_000),
    ("platform", "ci-bot", SMALL, 16_000),
    ("support", "helpdesk-agent", MEDIUM, 15_500),
    ("support", "helpdesk-agent", SMALL, 12_000),
    ("search", "indexer", SMALL, 34_000),
    ("search", "mei", MEDIUM, 5_200),
    ("data-science", "amara", LARGE, 4_900),
    ("data-science", "jonas", CODER, 6_800),
    ("payments", "lucia", CODER, 9_500),
    ("payments", "risk-review", MEDIUM, 3_900),
    ("mobile", "kenji", CODER, 11_500),
    ("marketing", "sofia", MEDIUM, 2_700),
    ("marketing", "sofia", SMALL, 1_900),
    ("security", "noor", LARGE, 1_250),
    ("legal", "daniel", LARGE, 620),
    ("docs", "", SMALL, 1_700),
];

pub fn ledger(now: Timestamp) -> Ledger {
    let mut ledger = Ledger::default();
    let today = now.as_second().div_euclid(SECONDS_A_DAY);
    for day in today - DAYS..=today {
        let window_start = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(day * SECONDS_A_DAY);
        let seconds = SECONDS_A_DAY.min(now.as_second() - window_start.as_second());
        for (workload, node) in WORKLOADS.iter().zip(NODES.iter().cycle()) {
            let (team, user, (model, price), usual) = *workload;
            let source = Source {
                window_start,
                window_end: window_start + SignedDuration::from_secs(seconds),
                dataplane: node.id.to_owned(),
                team: team.to_owned(),
                user: user.to_owned(),
                model: model.to_owned(),
            };
            let input = usual * per_mille((day, workload)) * seconds / SECONDS_A_DAY;
            let reuse = per_mille((team, model));
            ledger.record(source, counters(input, reuse, price));
        }
    }
    ledger
}

/// A steady pseudo-random factor, from 600 to 1,400 thousandths.
fn per_mille(seed: impl Hash) -> i64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    600 + hasher.finish().cast_signed().rem_euclid(801)
}

fn counters(input: i64, reuse_per_mille: i64, price: i64) -> Counters<i64> {
    let output = input * 180 / reuse_per_mille;
    let cache_read = input * reuse_per_mille / 700;
    let (write_5m, write_1h) = (cache_read / 9, cache_read / 31);
    let billed = input + output * 5 + cache_read / 10 + write_5m * 5 / 4 + write_1h * 2;
    Counters {
        spent_micro_usd: billed * price / 1_000,
        input_tokens: input,
        output_tokens: output,
        cache_read_tokens: cache_read,
        cache_write_5m_tokens: write_5m,
        cache_write_1h_tokens: write_1h,
    }
}
