//! Whether a loop's iterations could run side by side, as far as its registers and addresses tell.
//!
//! One iteration is followed symbolically. What cannot be followed counts against the loop, so that kymo seldom advises
//! the impossible. Addresses that the code does not derive from one another are taken for different arrays.

use std::collections::{BTreeMap, BTreeSet};

use crate::operation::{Access, Arithmetic, Operation, Register, Registers, Sum};

/// A value that is stored, and loaded more iterations later than this, limits no vector.
const MOST_LANES: i64 = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Iterations {
    Independent,
    /// Independent, but for a floating-point sum, minimum or maximum.
    Reduction,
    /// Each needs a result of an earlier one.
    Recurrence,
    /// Their addresses are indirect, or have gaps between them.
    Scattered,
    /// The loop has calls, branches or other loops in it, or its data decide when it ends.
    #[default]
    Irregular,
}

/// What a value is counted from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Its value as the iteration begins.
    Register(Register),
    /// What the instruction with this index loads, from the same address in each iteration.
    Reloaded(usize),
    /// What the instruction with this index, before the loop, leaves in a register.
    Earlier(usize, Register),
}

#[derive(Clone, Default, PartialEq)]
struct Linear {
    factors: BTreeMap<Origin, i64>,
    constant: i64,
}

impl Linear {
    fn of(origin: Origin) -> Self {
        Self { factors: [(origin, 1)].into(), constant: 0 }
    }

    fn add(&mut self, other: &Self, factor: i64) {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for (&origin, &own) in &other.factors {
            let sum = self.factors.entry(origin).or_default();
            *sum = sum.wrapping_add(own.wrapping_mul(factor));
        }
        self.factors.retain(|_, factor| *factor != 0);
    }

    fn registers(&self) -> Registers {
        let register = |origin: &Origin| if let Origin::Register(register) = *origin { Some(register) } else { None };
        self.factors.keys().filter_map(register).collect()
    }
}

#[derive(Clone, Default)]
struct Value {
    linear: Option<Linear>,
    /// The registers whose values at the start of the iteration went into it.
    inputs: Registers,
    /// Whether it came from an array.
    is_data: bool,
    is_float: bool,
}

/// The registers after one iteration, and its accesses.
struct Iteration<'a> {
    body: &'a [&'a Operation],
    values: Vec<Value>,
    written: Registers,
    accesses: Vec<(Access, Option<Linear>)>,
    /// What decides whether the loop goes on.
    condition: Value,
}

/// `body` is in the order of execution, and `branch` is the index of its only conditional branch. `before` leads
/// straight to it.
pub fn of_straight_loop(before: &[&Operation], body: &[&Operation], branch: usize) -> Iterations {
    if body.iter().any(|operation| operation.is_opaque || operation.work.is_atomic) {
        return Iterations::Irregular;
    }
    let iteration = Iteration::follow(body, branch);
    let mut verdict = Iterations::Independent;
    for register in iteration.written.iter().filter(|&it| iteration.feeds_itself(it) && !iteration.is_counter(it)) {
        if !iteration.is_reduction(register) {
            return Iterations::Recurrence;
        }
        if iteration.values[register.index()].is_float {
            verdict = Iterations::Reduction;
        }
    }
    if iteration.condition.is_data || iteration.condition.is_float {
        return Iterations::Irregular;
    }
    iteration.obstacle_in_memory(&FirstValues::after(before)).unwrap_or(verdict)
}

/// What the registers hold as the first iteration begins, in terms of earlier values.
#[derive(Default)]
struct FirstValues(BTreeMap<Register, Linear>);

impl FirstValues {
    fn after(before: &[&Operation]) -> Self {
        let mut values = Self::default();
        for (index, operation) in before.iter().enumerate() {
            let assigned = operation.assignment.map(|(register, sum)| {
                let mut value = Linear { constant: sum.constant, ..Linear::default() };
                for (register, factor) in sum.terms.into_iter().flatten() {
                    value.add(&values.of(Origin::Register(register)), factor.into());
                }
                (register, value)
            });
            values
                .0
                .extend(operation.writes.iter().map(|it| (it, Linear::of(Origin::Earlier(index, it)))).chain(assigned));
        }
        values
    }

    fn of(&self, origin: Origin) -> Linear {
        let known = if let Origin::Register(register) = origin { self.0.get(&register) } else { None };
        known.cloned().unwrap_or_else(|| Linear::of(origin))
    }

    fn put_in(&self, address: &Linear) -> Linear {
        let mut first = Linear { constant: address.constant, ..Linear::default() };
        address.factors.iter().for_each(|(&origin, &factor)| first.add(&self.of(origin), factor));
        first
    }
}

impl<'a> Iteration<'a> {
    fn follow(body: &'a [&'a Operation], branch: usize) -> Self {
        let mut values = vec![Value::default(); Register::COUNT];
        for register in Registers::from_iter(body.iter().map(|it| it.reads)).iter() {
            let linear = Some(Linear::of(Origin::Register(register)));
            values[register.index()] = Value { linear, inputs: register.into(), ..Value::default() };
        }
        let written = body.iter().map(|operation| operation.writes).collect();
        let mut iteration = Self { body, values, written, accesses: Vec::new(), condition: Value::default() };
        for (index, operation) in body.iter().enumerate() {
            let result = iteration.execute(index, operation);
            if index == branch {
                iteration.condition = result;
            }
        }
        iteration
    }

    fn execute(&mut self, index: usize, operation: &Operation) -> Value {
        let mut result = self.mixed(operation.reads);
        result.is_float |= operation.work.arithmetic == Some(Arithmetic::Float);
        if let Some(access) = operation.access {
            let address = access.address.and_then(|address| self.evaluate(address));
            let is_fixed = address.as_ref().is_some_and(|address| !address.registers().overlaps(self.written));
            result.is_data |= access.is_load && !is_fixed;
            let is_plain_load = access.is_load && !operation.reads.overlaps(operation.writes);
            result.linear = (is_fixed && is_plain_load).then(|| Linear::of(Origin::Reloaded(index)));
            self.accesses.push((access, address));
        }
        let assigned = operation.assignment.map(|(register, sum)| {
            let inputs = sum.terms.into_iter().flatten().map(|(register, _)| register).collect();
            (register, Value { linear: self.evaluate(sum), ..self.mixed(inputs) })
        });
        operation.writes.iter().for_each(|register| self.values[register.index()] = result.clone());
        if let Some((register, value)) = assigned {
            self.values[register.index()] = value;
        }
        result
    }

    /// Some function of these registers.
    fn mixed(&self, registers: Registers) -> Value {
        registers.iter().map(|register| &self.values[register.index()]).fold(Value::default(), |all, one| Value {
            linear: None,
            inputs: all.inputs | one.inputs,
            is_data: all.is_data || one.is_data,
            is_float: all.is_float || one.is_float,
        })
    }

    fn evaluate(&self, sum: Sum) -> Option<Linear> {
        let mut total = Linear { constant: sum.constant, ..Linear::default() };
        for (register, factor) in sum.terms.into_iter().flatten() {
            total.add(self.values[register.index()].linear.as_ref()?, factor.into());
        }
        Some(total)
    }

    /// Whether its value goes into its own in some later iteration. One that is only handed on, as in a stencil, does not.
    fn feeds_itself(&self, register: Register) -> bool {
        let mut reached = self.values[register.index()].inputs;
        loop {
            let further = reached | self.mixed(reached & self.written).inputs;
            if further == reached {
                return reached.has(register);
            }
            reached = further;
        }
    }

    /// What each iteration adds to a register, if that is always the same.
    fn step(&self, register: Register) -> Option<Linear> {
        let mut step = self.values[register.index()].linear.clone()?;
        step.add(&Linear::of(Origin::Register(register)), -1);
        (!step.registers().overlaps(self.written)).then_some(step)
    }

    /// A vector of integers that depends on nothing else that changes is the compiler's vector of indices.
    fn is_counter(&self, register: Register) -> bool {
        let Value { inputs, is_data, is_float, .. } = self.values[register.index()];
        let is_indices = !is_data && !is_float && inputs & self.written == register.into();
        self.step(register).is_some() || Registers::VECTOR.has(register) && is_indices
    }

    /// Whether the iteration only adds something of its own to the register, and makes no other use of the running total.
    fn is_reduction(&self, register: Register) -> bool {
        let mut holders = Registers::from(register);
        for operation in self.body {
            let read = operation.reads & holders;
            let is_stored = operation.access.is_some_and(|access| access.is_store);
            if !read.is_empty() && (read.count() > 1 || !operation.addends.overlaps(read) || is_stored) {
                return false;
            }
            holders = if read.is_empty() { holders - operation.writes } else { holders | operation.writes };
        }
        let Value { inputs, is_data, .. } = self.values[register.index()];
        let is_handed_on = (holders - register.into()).overlaps(self.mixed(self.written).inputs);
        holders.has(register) && !is_handed_on && (is_data || (inputs - register.into()).overlaps(self.written))
    }

    /// The bytes by which an address moves in each iteration.
    fn stride(&self, address: &Linear) -> Option<i64> {
        let mut stride = Linear::default();
        for register in (address.registers() & self.written).iter() {
            stride.add(&self.step(register)?, address.factors[&Origin::Register(register)]);
        }
        stride.factors.is_empty().then_some(stride.constant)
    }

    fn obstacle_in_memory(&self, first_values: &FirstValues) -> Option<Iterations> {
        let mut arrays: BTreeMap<_, Vec<(i64, &Access)>> = BTreeMap::new();
        for (access, address) in &self.accesses {
            let Some((address, stride)) = address.as_ref().and_then(|it| Some((it, self.stride(it)?))) else {
                return Some(Iterations::Scattered);
            };
            let Linear { factors, constant } = first_values.put_in(address);
            arrays.entry((factors, stride)).or_default().push((constant, access));
        }
        arrays.into_iter().find_map(|((_, stride), accesses)| obstacle_in_array(stride, &accesses))
    }
}

/// `accesses` share a base address, and each has its offset from that.
fn obstacle_in_array(stride: i64, accesses: &[(i64, &Access)]) -> Option<Iterations> {
    let offsets = |is_wanted: fn(&Access) -> bool| {
        BTreeSet::from_iter(accesses.iter().filter(|(_, access)| is_wanted(access)).map(|&(offset, _)| offset))
    };
    let (stores, loads) = (offsets(|access| access.is_store), offsets(|access| access.is_load));
    if stride == 0 {
        // A variable that lives in memory, as a volatile one does.
        return (!stores.is_empty()).then_some(Iterations::Recurrence);
    }
    let is_loaded_later =
        |store: &i64| (1..MOST_LANES).any(|later| loads.contains(&store.wrapping_sub(stride.wrapping_mul(later))));
    if stores.iter().any(is_loaded_later) {
        return Some(Iterations::Recurrence);
    }
    let places =
        BTreeMap::from_iter(accesses.iter().map(|(offset, access)| (offset.wrapping_rem_euclid(stride), access.bytes)));
    let covered: u64 = places.into_values().map(u64::from).sum();
    (covered < stride.unsigned_abs()).then_some(Iterations::Scattered)
}
