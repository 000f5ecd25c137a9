//! The predictor on made-up jobs.

use super::*;

#[test]
fn its_memory_stays_bounded() {
    let mut predictor = Predictor::new(1 << 30);
    let weight = predictor.allocated(0, 1 << 20);
    let mut run = |launches| {
        for launch in 0..launches {
            let temporary = predictor.allocated(1 << 20, 1 << 20);
            predictor.launched(launch % 7, &[(weight, Part::WHOLE), (temporary, Part::WHOLE)]);
            predictor.freed(temporary);
        }
        predictor.history.size()
    };
    assert_eq!(run(150_000), run(50_000));
}
