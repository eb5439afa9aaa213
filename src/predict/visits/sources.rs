//! Where the addresses of a kernel come from.

use crate::program::{AccessKind, Code, Flow, Kernel, Op, RegSet, Space, Special};

/// What an access's address depends on, beyond the thread's index and the arguments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sources {
    /// Values from global memory.
    pub data: bool,
    /// What a global atomic returned, as when a place in an output is claimed.
    pub ticket: bool,
    pub block: bool,
}

/// The sources of each instruction's address.
pub fn of(kernel: &Kernel, flow: &Flow) -> Vec<Sources> {
    let is_global = |op: &Op| op.memory().is_some_and(|op| matches!(op.space, Space::Global | Space::Generic));
    let is_atomic = |op: &Op| op.memory().is_some_and(|op| matches!(op.kind, AccessKind::Atomic { .. }));
    let data = reached(kernel, flow, &is_global);
    let ticket = reached(kernel, flow, &|op| is_global(op) && is_atomic(op));
    let block = reached(kernel, flow, &|op| matches!(op.code, Code::Special(Special::Block(_))));
    (0..kernel.instructions.len()).map(|pc| Sources { data: data[pc], ticket: ticket[pc], block: block[pc] }).collect()
}

/// For each instruction, whether the result of a `source` can reach its address.
fn reached(kernel: &Kernel, flow: &Flow, source: &dyn Fn(&Op) -> bool) -> Vec<bool> {
    let mut found = vec![false; kernel.instructions.len()];
    let mut before = vec![RegSet::new(kernel.rows); flow.blocks.len()];
    // Whether such a value can be in shared or local memory.
    let mut stored = false;
    let mut changed = kernel.instructions.iter().flat_map(|i| &i.ops).any(source);
    while std::mem::take(&mut changed) {
        for (index, block) in flow.blocks.iter().enumerate() {
            let mut set = before[index].clone();
            for pc in block.instructions.clone() {
                let instruction = &kernel.instructions[pc];
                for op in &instruction.ops {
                    let any = |count: usize| op.src.iter().take(count).filter_map(|s| s.reg()).any(|r| set.contains(r));
                    let mut carries = source(op) || any(op.src.len());
                    if let Some(memory) = op.memory() {
                        found[pc] |= any(memory.address_sources());
                        let is_near = matches!(memory.space, Space::Shared | Space::Local | Space::Generic);
                        let keeps =
                            carries && !memory.dry && (memory.kind == AccessKind::Copy || is_near && memory.writes());
                        changed |= keeps && !stored;
                        stored |= keeps;
                        carries |= is_near && stored;
                    }
                    if carries {
                        set.extend(op.dst.iter().copied());
                    } else if instruction.guard.is_none() {
                        op.dst.iter().for_each(|&reg| set.remove(reg));
                    }
                }
            }
            for &next in &block.successors {
                let known = before[next].clone();
                before[next].add_all(&set);
                changed |= before[next] != known;
            }
        }
    }
    found
}
