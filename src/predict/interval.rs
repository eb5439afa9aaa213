//! The 90% interval around a prediction. Errors are taken to be log-normal, and their causes independent.

use statrs::distribution::{ContinuousCDF, Normal};

use super::visits::{Knowledge, Profile};
use crate::device::{Device, Origin};
use crate::report::{Isa, Report};

const CONFIDENCE: f64 = 0.9;

/// Standard deviations of the logarithm. The first two are the spread of measured errors (docs/accuracy.md), and
/// the others are assumed.
const RUNNING_SASS: f64 = 0.21;
const RUNNING_PTX: f64 = 0.22;
const FIXED_COSTS: f64 = 0.06;
/// For a device of which nothing was measured.
const UNMEASURED: f64 = 0.2;
const GUESSED_DATA: f64 = 0.6;
const ENDLESS_LOOP: f64 = 2.0;

/// What a step's own sample leaves in doubt, as a variance.
#[derive(Clone, Copy, Default)]
pub struct Doubt(f64);

impl Doubt {
    pub fn of(profile: &Profile, regime: f64) -> Doubt {
        let guessed =
            profile.guessed.map_or(0.0, |guess| if guess.0 == Knowledge::Typical { 0.1 } else { GUESSED_DATA });
        Doubt(
            regime.powi(2)
                + profile.sampling_error.powi(2)
                + guessed.powi(2)
                + profile.endless.map_or(0.0, |_| ENDLESS_LOOP).powi(2),
        )
    }
}

/// Sets the report's interval. The steps' errors are added in full, since one model makes them all.
pub fn bound(report: &mut Report, doubts: &[Doubt], device: &Device) {
    let unmeasured = if device.has(Origin::Measured) { 0.0 } else { UNMEASURED.powi(2) };
    let reach = Normal::standard().inverse_cdf(0.5 + CONFIDENCE / 2.0);
    let running = if report.isa == Isa::Sass { RUNNING_SASS } else { RUNNING_PTX };
    let mut ends = [0.0; 2];
    for (step, doubt) in report.steps.iter().zip(doubts) {
        let time = step.time_s.unwrap_or(0.0);
        let fixed = if step.kernel.is_some() { time.min(device.values.launch_us * 1e-6) } else { time };
        for (part, variance) in [(fixed, FIXED_COSTS.powi(2)), (time - fixed, running.powi(2) + doubt.0)] {
            let factor = (reach * (variance + unmeasured).sqrt()).exp();
            ends = [ends[0] + part * step.repeat as f64 / factor, ends[1] + part * step.repeat as f64 * factor];
        }
    }
    [report.low_s, report.high_s] = ends.map(Some);
}
