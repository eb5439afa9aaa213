//! A whole round: its launches' hit rates and networks, which depend on each other, and its report.

use super::caches::{Locality, SECTOR, Traffic, residency};
use super::interval::{self, Doubt};
use super::{Calibrated, Launch, Memory, Network, Profile};
use crate::device::Values;
use crate::engine::{Kind, SECTOR_BYTES};
use crate::plan::{Action, Plan, Program};
use crate::report::{self, Cache, Report};

/// Blocks that share an SM fall out of step as its busiest station goes from the first of these loads to the second.
const DRIFTING: (f64, f64) = (0.78, 0.88);
/// The share by which the room in L2 is in doubt.
const ROOM_IN_DOUBT: f64 = 0.15;

pub struct Round<'a> {
    program: &'a Program,
    plan: &'a Plan,
    cache: Cache,
    /// For each step that launches: how it uses its lines, and how far its blocks drift apart.
    launches: Vec<Option<(Launch<'a>, Locality<'a>, f64)>>,
    /// For each step.
    pub traffic: Vec<Traffic>,
}

impl<'a> Round<'a> {
    pub fn new(
        program: &'a Program,
        plan: &'a Plan,
        calibrated: &'a [Option<Calibrated>],
        profiles: &'a [Option<Profile>],
        cache: Cache,
    ) -> Round<'a> {
        let launch = |step: usize| match (&plan.steps[step].action, &profiles[step], &calibrated[step]) {
            (Action::Launch(kickoff), Some(profile), Some(calibrated)) => {
                let launch = Launch::new(program, kickoff, profile, &calibrated.rates);
                Some((launch, Locality::new(profile, kickoff, &plan.regions), 0.0))
            }
            _ => None,
        };
        let launches: Vec<_> = (0..plan.steps.len()).map(launch).collect();
        let passing =
            |(launch, locality, _): &(Launch, Locality, f64)| locality.passing(launch.kickoff.occupancy.l1_bytes);
        let past_l1 = |launch: &Option<_>| Traffic {
            passing: launch.as_ref().map(passing).unwrap_or_default(),
            ..Traffic::default()
        };
        let mut round = Round { program, plan, cache, traffic: launches.iter().map(past_l1).collect(), launches };
        round.traffic = round.past_l2(&program.device.values);

        // Blocks that compete for their SM drift apart, and then gain less from each other's misses.
        let drift = |step: usize| {
            let kickoff = round.launches[step].as_ref()?.0.kickoff;
            let waves =
                kickoff.launch.blocks() as f64 / (kickoff.occupancy.blocks_per_sm * kickoff.device.sm_count) as f64;
            let matters = waves > 1.0 && round.traffic[step].flows.iter().any(|flow| flow.is_shared);
            let network = matters.then(|| round.network(step, &round.traffic[step]))??;
            let competing = (network.saturation(network.cycles()) - DRIFTING.0) / (DRIFTING.1 - DRIFTING.0);
            Some(competing.clamp(0.0, 1.0) * (1.0 - 1.0 / waves))
        };
        let drifts: Vec<_> = (0..plan.steps.len()).map(|step| drift(step).unwrap_or(0.0)).collect();
        if drifts.iter().any(|&drift| drift > 0.0) {
            round
                .launches
                .iter_mut()
                .zip(drifts)
                .for_each(|(launch, drift)| launch.iter_mut().for_each(|l| l.2 = drift));
            round.traffic = round.past_l2(&program.device.values);
        }
        round
    }

    /// The traffic of all steps with this L2.
    fn past_l2(&self, device: &Values) -> Vec<Traffic> {
        let of = |(launch, known): (&Option<(Launch, Locality, f64)>, &Traffic)| {
            launch
                .as_ref()
                .map(|(_, locality, drift)| locality.traffic(known.passing.clone(), device, *drift))
                .unwrap_or_default()
        };
        let mut traffic: Vec<_> = self.launches.iter().zip(&self.traffic).map(of).collect();
        let mut flows: Vec<_> = traffic.iter_mut().map(|traffic| &mut traffic.flows[..]).collect();
        residency::settle(self.plan, &mut flows, self.cache, device);
        traffic
    }

    /// The network of a step that launches.
    pub fn network(&self, step: usize, traffic: &Traffic) -> Option<Network<'a>> {
        Some(Network::new(self.launches[step].as_ref()?.0, Memory::Real(traffic)))
    }

    /// The bytes that a launch moves.
    pub fn bytes(&self, step: usize, traffic: &Traffic) -> report::Traffic {
        let Some((launch, ..)) = &self.launches[step] else { return report::Traffic::default() };
        let whole = |bytes: f64| (bytes / SECTOR).round() as u64 * SECTOR_BYTES;
        let total = |reads: bool, past_l1: bool| {
            let streams = launch.profile.streams.iter().zip(&traffic.passing);
            let own = streams.filter(|(stream, _)| (Kind::of(&stream.op) == Kind::Read) == reads);
            let sectors: f64 =
                own.map(|(stream, on)| if past_l1 { on.sectors } else { stream.load.parcel.sectors }).sum();
            whole(sectors * SECTOR * launch.kickoff.launch.blocks() as f64)
        };
        report::Traffic {
            l1_read_bytes: total(true, false),
            l1_write_bytes: total(false, false),
            l2_read_bytes: total(true, true),
            l2_write_bytes: total(false, true),
            dram_read_bytes: whole(traffic.flows.iter().map(|flow| flow.dram_read + flow.dram_fill()).sum()),
            dram_write_bytes: whole(traffic.flows.iter().map(|flow| flow.dram_write).sum()),
        }
    }

    /// Each step's traffic with a little less room in L2 and with a little more, if that can make a difference.
    fn other_regimes(&self) -> Option<[Vec<Traffic>; 2]> {
        let device = &self.program.device.values;
        let room = device.l2_bytes as f64;
        let is_near = residency::footprint(self.traffic.iter().flat_map(|traffic| &traffic.flows)) / room;
        (0.3..4.0).contains(&is_near).then(|| {
            [-ROOM_IN_DOUBT, ROOM_IN_DOUBT]
                .map(|more| self.past_l2(&Values { l2_bytes: (room * more.exp()) as u64, ..device.clone() }))
        })
    }

    pub fn report(&self) -> Report {
        let (program, regimes) = (self.program, self.other_regimes());
        let mut report = Report::outline(program, self.plan, self.cache, true);
        let mut doubts = vec![Doubt::default(); self.plan.steps.len()];
        for (index, step) in report.steps.iter_mut().enumerate() {
            let (Some((launch, ..)), Some(network)) =
                (&self.launches[index], self.network(index, &self.traffic[index]))
            else {
                step.time_s.get_or_insert(0.0);
                continue;
            };
            let (Launch { kickoff, profile, .. }, cycles) = (*launch, network.cycles());
            step.time_launch(cycles, network.busy(), &kickoff.device);
            step.warp_instructions = (network.instructions() * kickoff.launch.blocks() as f64).round() as u64;
            step.traffic = Some(self.bytes(index, &self.traffic[index]));
            let cycles_with = |traffic: &Vec<Traffic>| {
                self.network(index, &traffic[index]).map_or(cycles, |network| network.cycles())
            };
            let regimes = regimes.as_ref().map(|regimes| regimes.each_ref().map(cycles_with));
            doubts[index] =
                Doubt::of(profile, program.isa, regimes.map_or(0.0, |[less, more]| (less / more).ln().abs() / 2.0));
            report.warnings.extend(profile.warnings(&program.module.kernels[kickoff.kernel], &self.plan.regions));
        }
        report.total();
        interval::bound(&mut report, &doubts, &program.device);
        report
    }
}
