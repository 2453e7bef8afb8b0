//! Random histories of edits and faults, judged by a checker that knows nothing of the operator's code.
//!
//! A seed fixes the simulator's switches and the choice of steps. It cannot fix how they interleave with the operator,
//! so a violation is printed with the history of its cluster.

mod body;
mod check;
mod faults;
mod history;
mod log;
mod outsiders;
mod replicas;
mod round;
mod tally;
mod users;

use round::{Round, Size};
use tally::Tally;

#[tokio::test]
async fn a_short_history_breaks_no_rule() {
    let mut tally = Tally::default();
    let violations = Round::play(1, Size { clusters: 6, steps: 150 }, &mut tally).await;
    println!("{tally}");
    assert_eq!(violations, 0);
    assert!(tally.faults() >= 100 && tally.operations() >= 20, "too little happened to prove anything");
}

/// Plays seed after seed from `SOAK_SEED`, until `SOAK_FAULTS` faults have struck.
#[tokio::test]
#[ignore = "run it with `make soak`"]
async fn long_histories_break_no_rule() {
    let size = Size { clusters: setting("SOAK_CLUSTERS", 50), steps: setting("SOAK_STEPS", 700) };
    let mut tally = Tally::default();
    for seed in setting("SOAK_SEED", 1).. {
        let violations = Round::play(seed as u64, size, &mut tally).await;
        println!("seed {seed}: {violations} violations. So far:\n{tally}");
        assert_eq!(violations, 0, "with SOAK_SEED={seed}");
        if tally.faults() >= setting("SOAK_FAULTS", 10_000) {
            break;
        }
    }
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
