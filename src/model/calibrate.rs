//! Calibration: chooses a size for each launch at which short windows of the engine show its service rates.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Model;
use super::windows::{FILLINGS, WINDOW, Windows};
use crate::error::{ErrorKind, Result};
use crate::monitor::Progress;
use crate::plan::{Action, Kickoff, Plan, Program};
use crate::predict::{self, Calibrated, Profile, Round};
use crate::program::plain_name;
use crate::report::Cache;
use crate::workload::Sizes;

/// The default size is run whole, to find faults, if it has no more instructions than this.
const CHECKED: f64 = 3e7;

/// What was run, for the reader of a model file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    kernel: String,
    size: IndexMap<String, f64>,
    blocks_per_sm: u64,
    warp_instructions: u64,
    sm_cycles: f64,
}

/// A size, and what sampling says about it.
struct Setting {
    plan: Plan,
    profiles: Vec<Option<Profile>>,
}

impl Setting {
    fn new(program: &Program, steps: &[Option<Calibrated>], sizes: &Sizes) -> Result<Setting> {
        let mut plan = Plan::new(program, sizes)?;
        plan.steps.iter_mut().for_each(|step| step.repeat = step.repeat.max(1));
        Ok(Setting { profiles: predict::profiles(program, &plan, steps)?, plan })
    }

    fn launch(&self, step: usize) -> Option<(&Kickoff, &Profile)> {
        if let Action::Launch(kickoff) = &self.plan.steps[step].action {
            Some((kickoff, self.profiles[step].as_ref()?))
        } else {
            None
        }
    }

    /// The instructions of a step's mean block, times `blocks`.
    fn instructions(&self, program: &Program, step: usize, blocks: impl Fn(&Kickoff) -> u64) -> f64 {
        self.launch(step).map_or(0.0, |(kickoff, profile)| {
            let lengths = program.flows[kickoff.kernel].blocks.iter().map(|block| block.instructions.len() as f64);
            blocks(kickoff) as f64 * lengths.zip(&profile.visits).map(|(length, visits)| length * visits).sum::<f64>()
        })
    }
}

pub fn calibrate(program: Program, progress: Progress) -> Result<Model> {
    let count = program.workload.steps.len();
    let Model { program, mut steps, mut windows } = Model::nominal(program);

    let mut settings = vec![Setting::new(&program, &steps, &Sizes::default())?];
    let whole = |step: usize| {
        settings[0].instructions(&program, step, |kickoff| {
            kickoff.launch.blocks().saturating_mul(settings[0].plan.steps[step].repeat)
        })
    };
    if (0..count).map(whole).sum::<f64>() <= CHECKED {
        crate::simulate::check(&program, progress.part(0.0, 0.2))?;
    }
    // Default sizes are mostly small, so that loops are short. Larger ones are then tried, as far as they are valid.
    // A large default is a real size, and may be the only one that the code was compiled for.
    let is_large = (0..count)
        .filter_map(|step| settings[0].launch(step))
        .all(|(kickoff, _)| kickoff.launch.blocks() >= 2 * kickoff.occupancy.blocks_per_sm * kickoff.device.sm_count);
    for factor in if is_large { &[][..] } else { &[2, 4, 8] } {
        let scaled = program.workload.sizes.iter().filter_map(|(name, value)| match value {
            crate::expr::Value::Int(value) => Some((name, value.checked_mul(*factor)?)),
            crate::expr::Value::Float(_) => None,
        });
        settings.extend(
            Setting::new(
                &program,
                &steps,
                &scaled.fold(Sizes::default(), |sizes, (name, value)| sizes.with(name, value)),
            )
            .ok(),
        );
    }
    for step in 0..count {
        let fits = |setting: &&Setting| {
            setting.instructions(&program, step, |kickoff| FILLINGS * kickoff.occupancy.blocks_per_sm) <= WINDOW as f64
        };
        let setting = settings.iter().rev().find(fits).unwrap_or(&settings[0]);
        let Some((kickoff, profile)) = setting.launch(step) else { continue };
        let part = progress.part(0.2, 1.0).nth(step, count);
        let round = Round::new(&program, &setting.plan, &steps, &setting.profiles, Cache::Cold);
        let delays = round.network(step, &round.traffic[step]).map(|network| network.delays()).unwrap_or_default();

        let (rates, core) = match Windows::new(&program, &setting.plan, kickoff, profile).rates(&delays, part) {
            // A window holds only some blocks, so one that waits for another may wait in vain.
            Err(error) if error.kind() == ErrorKind::Kernel => continue,
            result => result?,
        };
        steps[step] = Some(Calibrated::new(&program, kickoff.kernel, rates));
        windows[step] = Some(Window {
            kernel: plain_name(&program.module.kernels[kickoff.kernel].name),
            size: setting.plan.sizes.iter().map(|(name, value)| (name.clone(), value.as_f64())).collect(),
            blocks_per_sm: kickoff.occupancy.blocks_per_sm,
            warp_instructions: core.warp_instructions,
            sm_cycles: core.cycles,
        });
    }
    Ok(Model { program, steps, windows })
}
