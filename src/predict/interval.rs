//! The 90% interval around a prediction. Errors are taken to be log-normal, and their causes independent.

use statrs::distribution::{ContinuousCDF, Normal};

use super::visits::{Knowledge, Profile};
use crate::device::{Device, Origin};
use crate::report::{Isa, Report};

const CONFIDENCE: f64 = 0.9;

/// Standard deviations of the logarithm, below the estimate and above it. They are the spread of the measured errors
/// (docs/accuracy.md), which lean one way, since a mechanism that the model lacks seldom makes a kernel faster.
const FIXED_COSTS: [f64; 2] = [0.06, 0.06];
const RUNNING: [f64; 2] = [0.07, 0.13];
/// What is added where data steers addresses or branches, or addresses keep to no stride.
const IRREGULAR: [f64; 2] = [0.05, 0.19];
const PTX: [f64; 2] = [0.16, 0.17];
const TYPICAL_DATA: [f64; 2] = [0.1, 0.2];
/// The others are assumed.
const SPRINKLED_DATA: [f64; 2] = [0.3, 0.4];
const ENDLESS_LOOP: [f64; 2] = [2.0, 2.0];
/// For a device of which nothing was measured.
const UNMEASURED: f64 = 0.2;

/// What is in doubt about the time that a launch runs for, as variances.
#[derive(Clone, Copy, Default)]
pub struct Doubt([f64; 2]);

impl Doubt {
    /// `regime` is how much the logarithm of the time changes with a little more or less room in L2.
    pub fn of(profile: &Profile, isa: Isa, regime: f64) -> Doubt {
        let guessed =
            profile.guessed.map(|guess| if guess.0 == Knowledge::Typical { TYPICAL_DATA } else { SPRINKLED_DATA });
        let is_irregular = profile.reads_data || profile.streams.iter().any(|stream| stream.regular.is_none());
        let causes = [
            Some(RUNNING),
            is_irregular.then_some(IRREGULAR),
            (isa == Isa::Ptx).then_some(PTX),
            Some([profile.sampling_error; 2]),
            Some([regime / 2.0; 2]),
            guessed,
            profile.contested.map(|_| SPRINKLED_DATA),
            profile.endless.map(|_| ENDLESS_LOOP),
            profile.reads_clock.then_some(SPRINKLED_DATA),
        ];
        Doubt([0, 1].map(|side| causes.iter().flatten().map(|deviations| deviations[side].powi(2)).sum()))
    }
}

/// Sets the report's interval. The steps' errors are added in full, since one model makes them all.
pub fn bound(report: &mut Report, doubts: &[Doubt], device: &Device) {
    let unmeasured = if device.has(Origin::Measured) { 0.0 } else { UNMEASURED.powi(2) };
    let reach = Normal::standard().inverse_cdf(0.5 + CONFIDENCE / 2.0);
    let end = |(side, sign): (usize, f64)| {
        let factor = |variance: f64| (sign * reach * (variance + unmeasured).sqrt()).exp();
        let of_step = |(step, doubt): (&crate::report::StepReport, &Doubt)| {
            let time = step.time_s.unwrap_or(0.0);
            let fixed = if step.kernel.is_some() { time.min(device.values.launch_us * 1e-6) } else { time };
            step.repeat as f64 * (fixed * factor(FIXED_COSTS[side].powi(2)) + (time - fixed) * factor(doubt.0[side]))
        };
        Some(report.steps.iter().zip(doubts).map(of_step).sum())
    };
    [report.low_s, report.high_s] = [(0, -1.0), (1, 1.0)].map(end);
}
