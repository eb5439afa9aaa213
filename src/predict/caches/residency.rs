//! What stays in L2 from step to step and from round to round.

use std::collections::BTreeMap;

use super::{Flow, fits, l2_room};
use crate::device::Values;
use crate::plan::{Action, Plan, Step};
use crate::report::Cache;
use crate::workload::Direction;

/// What a step takes of L2, by buffer: the lines, those lines with their copies in the other partition, and whether
/// it writes them.
type Held = BTreeMap<Option<usize>, (f64, f64, bool)>;

/// What the copies in the other partition add to the dirty lines of a sweep, by the profiler's counts on an H200.
const DIRTY_COPIES: f64 = 0.25;

/// Takes off each launch's DRAM traffic what it finds in L2, and what it can leave there.
pub fn settle(plan: &Plan, flows: &mut [&mut [Flow]], cache: Cache, device: &Values) {
    let (capacity, ways) = l2_room(device);
    let held_by = |(step, flows): (&Step, &&mut [Flow])| -> Held {
        match step.action {
            Action::Copy(Direction::Upload, buffer) if step.repeat > 0 => {
                let bytes = plan.regions[buffer].bytes as f64;
                [(Some(buffer), (bytes, bytes, true))].into()
            }
            _ => flows
                .iter()
                .map(|flow| (flow.region, (flow.held, flow.held * copies(flow, device), flow.dirty > 0.0)))
                .collect(),
        }
    };
    let held: Vec<Held> = plan.steps.iter().zip(&*flows).map(held_by).collect();
    let dirty = most_by_region(flows.iter().flat_map(|flows| flows.iter()), |flow| flow.dirty);
    let (dirty_room, count) = (
        device.l2_bytes as f64 * device.l2_dirty_share / (1.0 + DIRTY_COPIES * (device.l2_partitions - 1) as f64),
        held.len(),
    );

    for (index, flows) in flows.iter_mut().enumerate() {
        // What passes through L2 between a step `back` steps ago and the same point of this one.
        let between = |back: usize| {
            let mut passed = BTreeMap::<Option<usize>, (f64, f64)>::new();
            for step in 0..=back {
                for (&region, &(_, bytes, _)) in &held[(index + count - step) % count] {
                    let (sum, most) = passed.entry(region).or_default();
                    (*sum, *most) = (
                        *sum + bytes * if back > 0 && (step == 0 || step == back) { 0.5 } else { 1.0 },
                        most.max(bytes),
                    );
                }
            }
            passed.values().map(|(sum, most)| sum.min(*most)).sum::<f64>()
        };
        let (repeats, reach) =
            (plan.steps[index].repeat.max(1) as f64, if cache == Cache::Warm { count } else { index });
        let (again, round) = (fits(between(0), capacity, ways), fits(between(count), capacity, ways));
        for flow in flows.iter_mut() {
            let earlier =
                (1..=reach).find_map(|back| Some((back, *held[(index + count - back) % count].get(&flow.region)?)));
            let found =
                earlier.map_or(0.0, |(back, held)| fits(between(back), capacity, ways) * (held.0 / flow.held).min(1.0));
            // A launch that follows itself finds the lines that are drawn at random as likely as in the long run.
            let [cold, steady] = flow.read;
            let from = |found: f64, follows_itself: bool| {
                found * (cold - flow.fetched).min(steady) + (1.0 - found) * if follows_itself { steady } else { cold }
            };
            let read = from(found, earlier.is_some() && count == 1) + (repeats - 1.0) * from(again, true);
            let stays = match cache {
                Cache::Warm => round * fits(dirty, dirty_room, ways * device.l2_dirty_share),
                Cache::Cold => (dirty_room / dirty).min(capacity / between(count)).min(1.0),
            };
            flow.dram_write = (flow.written - flow.dirty * stays).max(0.0);
            flow.dram_read = (read / repeats).max(0.0);
            // What another step wrote has a copy near its reader only if the writer was on the same side.
            let is_handed_on = earlier.is_some_and(|(back, held)| back < count && held.2);
            flow.far = if is_handed_on { 0.25 * (device.l2_partitions - 1) as f64 } else { 0.0 };
        }
    }
}

/// The bytes of the lines that some flows use.
pub fn footprint<'a>(flows: impl Iterator<Item = &'a Flow>) -> f64 {
    most_by_region(flows, |flow| flow.held)
}

/// The sum over the regions of the largest that a figure is in any flow of each.
fn most_by_region<'a>(flows: impl Iterator<Item = &'a Flow>, figure: impl Fn(&Flow) -> f64) -> f64 {
    let mut regions = BTreeMap::<Option<usize>, f64>::new();
    for flow in flows {
        let most = regions.entry(flow.region).or_default();
        *most = most.max(figure(flow));
    }
    regions.values().sum()
}

/// A line gets a copy in the other partition as soon as one SM there uses it.
fn copies(flow: &Flow, device: &Values) -> f64 {
    if device.l2_partitions == 1 { 1.0 } else { 2.0 - 0.5f64.powf((flow.visited / flow.held).max(1.0)) }
}
