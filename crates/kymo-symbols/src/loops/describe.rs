//! Puts together what the other modules tell of one function.

use std::collections::HashMap;
use std::rc::Rc;

use super::decoded::Decoded;
use super::graph::Nest;
use super::source::Frames;
use super::{Function, Instruction, Iterations, Loop, Wanted, build, dependences, do_statements, skid, widths};
use crate::SourceFrame;
use crate::machine_code::Flow;
use crate::operation::{Arithmetic, Width, Work};
use crate::symbolizer::Symbolizer;

/// Following a longer loop's dependences would take long, and no compiler vectorises one.
const MOST_FOLLOWED: usize = 4096;
/// How far before a loop its pointers are followed, to tell which point into one array.
const MOST_FOLLOWED_BEFORE: usize = 32;
/// How many instructions may save registers before a call.
const MOST_FOLLOWED_TO_CALL: usize = 96;
/// Finding each takes a look at the whole function.
const MOST_DO_STATEMENTS: usize = 256;
/// The headers in which compilers define their vector intrinsics.
const INTRINSICS: [&str; 3] = ["intrin.h", "arm_neon.h", "arm_sve.h"];

/// `texts` has one for each instruction in a listing, and is otherwise empty.
pub fn function(code: &Decoded, texts: Vec<String>, symbolizer: &mut Symbolizer, wanted: Wanted) -> Function {
    let entry = code.instructions[code.entry].range.start;
    let flags = symbolizer.compiler_flags(entry);
    let unoptimised = build::unoptimised(code, flags.as_deref(), symbolizer.is_optimised(entry));
    let nest = code.graph.loops(code.entry);
    let mut frames = Frames::new(Some(symbolizer).filter(|_| wanted != Wanted::Shapes));

    let innermost = innermost_loops(&nest);
    let mut bodies = own_instructions(&nest);
    let mut loops = Vec::new();
    for (number, body) in bodies.iter().enumerate() {
        let addresses = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&it| code.instructions[it].range.start));
        let source = frames.of_loop(&addresses(&controlling(code, &nest, number, body)), &addresses(body));
        let iterations = if innermost[number] { iterations(code, &nest, number, body) } else { Iterations::Irregular };
        let header = code.instructions[nest.headers[number]].range.start;
        let (parent, sets_errno) = (nest.parents[number], body.iter().any(|&it| errno_detour(code, it).is_some()));
        loops.push(Loop { header, parent, frames: source, iterations, sets_errno, ..Loop::default() });
    }
    for number in (0..loops.len()).rev() {
        loops[number].depth = 1 + loops[number].parent.map_or(0, |parent| loops[parent].depth);
    }

    let is_vector =
        |&number: &usize| innermost[number] && widths::widest(&works(code, &bodies[number])) != Width::Scalar;
    let vector_loops = Vec::from_iter((0..loops.len()).filter(is_vector));
    for &number in vector_loops.iter().take(MOST_DO_STATEMENTS) {
        let line = do_statements::line(code, &loops, &bodies, number, &mut frames);
        if let Some((statement, line)) = loops[number].frames.last_mut().zip(line) {
            statement.line = Some(line);
        }
    }

    let vector_bodies = vector_loops.iter().map(|&number| (number, &bodies[number][..]));
    let loop_of = with_peeled_iterations(code, &nest, &loops, vector_bodies, &mut frames);
    for (number, (it, body)) in loops.iter_mut().zip(&mut bodies).enumerate() {
        body.retain(|&index| loop_of[index] == Some(number));
        measure(it, code, body, flags.as_deref(), &mut frames);
    }

    let mut texts = texts.into_iter();
    let instruction = |index: usize| {
        let (range, work) = (code.instructions[index].range.clone(), code.operations[index].work);
        let frames =
            if wanted == Wanted::Listing || work.is_atomic { frames.at(range.start).to_vec() } else { Vec::new() };
        let (cause, text) = (skid::cause(code, &nest, index), texts.next().unwrap_or_default());
        let (in_loop, is_peeled) = (loop_of[index], loop_of[index] != nest.loop_of[index]);
        let depth = nest.loop_of[index].map_or(0, |number| loops[number].depth);
        Instruction { range, work, in_loop, is_peeled, depth, cause, text, frames }
    };
    let instructions = (0..code.instructions.len()).map(instruction).collect();
    Function {
        frame: frames.at(entry)[0].clone(),
        instructions,
        loops,
        unoptimised,
        may_be_unoptimised: build::may_be_unoptimised(code),
    }
}

fn works(code: &Decoded, body: &[usize]) -> Vec<Work> {
    body.iter().map(|&index| code.operations[index].work).collect()
}

fn innermost_loops(nest: &Nest) -> Vec<bool> {
    let mut is_innermost = vec![true; nest.headers.len()];
    nest.parents.iter().flatten().for_each(|&parent| is_innermost[parent] = false);
    is_innermost
}

/// For each loop, those that are in no loop inside it.
fn own_instructions(nest: &Nest) -> Vec<Vec<usize>> {
    let mut bodies = vec![Vec::new(); nest.headers.len()];
    for (index, number) in nest.loop_of.iter().enumerate().filter_map(|(index, number)| Some((index, (*number)?))) {
        bodies[number].push(index);
    }
    bodies
}

/// The conditional branches that repeat or leave a loop, or else all of its instructions.
fn controlling(code: &Decoded, nest: &Nest, number: usize, body: &[usize]) -> Vec<usize> {
    let is_control = |&index: &usize| {
        let repeats_or_leaves = |&to: &usize| to == nest.headers[number] || !nest.contains(number, to);
        matches!(code.instructions[index].flow, Flow::Branch(_))
            && code.graph.successors[index].iter().any(repeats_or_leaves)
    };
    let branches = Vec::from_iter(body.iter().copied().filter(is_control));
    if branches.is_empty() { body.to_vec() } else { branches }
}

/// If this instruction chooses between the processor's square root and the C library's, the way to the library's.
fn errno_detour(code: &Decoded, index: usize) -> Option<usize> {
    let &[one, other] = &code.graph.successors[index][..] else { return None };
    code.sqrt_calls.first()?;
    let straight_on = |from: usize| {
        let only = |&at: &usize| if let [only] = code.graph.successors[at][..] { Some(only) } else { None };
        std::iter::successors(Some(from), only).take(MOST_FOLLOWED_TO_CALL)
    };
    let calls = |from: usize| straight_on(from).any(|at| code.sqrt_calls.binary_search(&at).is_ok());
    let is_detour = |&(way, usual): &(usize, usize)| {
        calls(way) && !calls(usual) && straight_on(usual).any(|at| code.operations[at].work.is_divide)
    };
    [(one, other), (other, one)].into_iter().find(is_detour).map(|(way, _)| way)
}

fn iterations(code: &Decoded, nest: &Nest, number: usize, body: &[usize]) -> Iterations {
    let (header, is_inside) = (nest.headers[number], |&to: &usize| nest.loop_of[to] == Some(number));
    let ways_on = |index: usize| {
        let detour = errno_detour(code, index);
        code.graph.successors[index].iter().copied().filter(move |&to| Some(to) != detour).filter(is_inside)
    };
    let next = |&index: &usize| ways_on(index).next().filter(|&to| to != header);
    let order = Vec::from_iter(std::iter::successors(Some(header), next).take(body.len().min(MOST_FOLLOWED)));
    let is_control = |&place: &usize| {
        !matches!(code.instructions[order[place]].flow, Flow::Next | Flow::Padding | Flow::Jump(_))
            && errno_detour(code, order[place]).is_none()
    };
    let [branch] = Vec::from_iter((0..order.len()).filter(is_control))[..] else { return Iterations::Irregular };
    let is_straight = ways_on(order[branch]).count() == 1 && ways_on(order[order.len() - 1]).eq([header]);
    if !is_straight || !matches!(code.instructions[order[branch]].flow, Flow::Branch(_)) {
        return Iterations::Irregular;
    }
    let sole_way_to = |&index: &usize| {
        let mut from =
            code.graph.predecessors[index].iter().copied().filter(|&from| nest.loop_of[from] != Some(number));
        from.next().filter(|&only| from.next().is_none() && !matches!(code.instructions[only].flow, Flow::Call(_)))
    };
    let mut before =
        Vec::from_iter(std::iter::successors(sole_way_to(&order[0]), sole_way_to).take(MOST_FOLLOWED_BEFORE));
    before.reverse();
    let [before, body] = [before, order].map(|indices| Vec::from_iter(indices.iter().map(|&it| &code.operations[it])));
    dependences::of_straight_loop(&before, &body, branch)
}

/// For each instruction, its loop in the source. A compiler unrolls the few iterations that a vector loop leaves over, so
/// that they are in the loop around it, or in none. Their lines tell where they belong.
fn with_peeled_iterations<'a>(
    code: &Decoded,
    nest: &Nest,
    loops: &[Loop],
    vector_bodies: impl Iterator<Item = (usize, &'a [usize])>,
    frames: &mut Frames,
) -> Vec<Option<usize>> {
    let mut statement = |index: usize| {
        let work = code.operations[index].work;
        let frames =
            (work.arithmetic.is_some() || work.uses_memory).then(|| frames.at(code.instructions[index].range.start));
        frames.filter(|frames| frames[0].line.is_some())
    };
    let mut owners: HashMap<Rc<[SourceFrame]>, usize> = HashMap::new();
    for (number, body) in vector_bodies {
        for statement in body.iter().filter_map(|&index| statement(index)) {
            owners.entry(statement).or_insert(number);
        }
    }
    let loop_of = |(index, &around): (usize, &Option<usize>)| {
        let owner = if owners.is_empty() { None } else { statement(index).and_then(|it| owners.get(&it).copied()) };
        // Another version of the same loop keeps its instructions, since it has a width of its own.
        owner.filter(|&owner| around.is_none_or(|around| loops[around].frames != loops[owner].frames)).or(around)
    };
    nest.loop_of.iter().enumerate().map(loop_of).collect()
}

fn measure(it: &mut Loop, code: &Decoded, body: &[usize], flags: Option<&str>, frames: &mut Frames) {
    let works = works(code, body);
    (it.width, it.widest) = (widths::prevailing(&works), widths::widest(&works));
    it.has_float = works.iter().any(|work| work.arithmetic == Some(Arithmetic::Float));
    let Width::Bits(bits) = it.width else { return };
    let mut arithmetic = body.iter().filter(|&&index| code.operations[index].work.arithmetic.is_some());
    let is_unit_filled = arithmetic.clone().all(|&index| code.operations[index].is_baseline)
        || bits == 256 && flags.is_some_and(build::excludes_avx_512);
    let is_intrinsic = |&index: &usize| {
        let frames = frames.at(code.instructions[index].range.start);
        frames.iter().filter_map(|it| it.file.as_ref()).any(|file| INTRINSICS.iter().any(|name| file.ends_with(name)))
    };
    it.is_limited_by_target = is_unit_filled && !arithmetic.any(is_intrinsic);
}
