//! This machine's clock beside those that date keys, audit rows and tokens.

use jiff::Timestamp;

use super::Finding;
use crate::authn::oidc::LEEWAY_SECONDS;
use crate::tools::diagnose::Fix;

/// An HTTP date has whole seconds, and a cache can add to the error.
const TOLERATED_SECONDS: f64 = 5.0;
const ADVICE: &str = "keep both clocks right with NTP";

/// By how many seconds `theirs` is ahead, for certain: it was read between `asked` and now.
pub fn skew(asked: Timestamp, theirs: Timestamp) -> f64 {
    theirs.duration_since(theirs.max(asked).min(Timestamp::now())).as_secs_f64()
}

pub fn of_database(skew: f64) -> Finding {
    compare("the database", skew, "its clock ends keys and dates the audit")
}

pub fn of_issuer(name: &str, skew: f64) -> Finding {
    let other = format!("the issuer {name}");
    if skew > LEEWAY_SECONDS {
        Finding::fault("clock", format!("{}, so its new tokens get 401", describe(&other, skew)), Fix::new(ADVICE))
    } else {
        compare(&other, skew, &format!("tokens get {LEEWAY_SECONDS} s of leeway"))
    }
}

fn compare(other: &str, skew: f64, stake: &str) -> Finding {
    if skew.abs() <= TOLERATED_SECONDS {
        Finding::ok("clock", format!("within {TOLERATED_SECONDS} s of {other}"))
    } else {
        Finding::warning("clock", format!("{}; {stake}", describe(other, skew)), Fix::new(ADVICE))
    }
}

fn describe(other: &str, skew: f64) -> String {
    format!("{other} is {:.0} s {} this machine", skew.abs(), if skew > 0.0 { "ahead of" } else { "behind" })
}
