//! A loop's vector width, from its instructions.

use crate::operation::{Arithmetic, Width, Work};

/// A loop in which fewer than one in this many instructions use vectors only handles the odd pair of fields with them.
const MOST_INSTRUCTIONS_A_VECTOR_ONE: usize = 8;

pub fn widest(body: &[Work]) -> Width {
    let arithmetic = body.iter().filter(|work| work.arithmetic.is_some()).map(|work| work.width).max();
    arithmetic.unwrap_or_else(|| of_copying(body))
}

/// That of most of its arithmetic. A compiler may call a loop vectorised that multiplies whole vectors, and then adds
/// their elements one by one. That runs at a scalar loop's speed, and counts as one.
pub fn prevailing(body: &[Work]) -> Width {
    let is_scalar = |work: &&Work| work.arithmetic == Some(Arithmetic::Float) && work.width == Width::Scalar;
    let (scalar, all) = (body.iter().filter(is_scalar).count(), body.iter().filter_map(|it| it.arithmetic).count());
    let vector = body.iter().filter(|work| work.width != Width::Scalar).count();
    if 2 * scalar > all || MOST_INSTRUCTIONS_A_VECTOR_ONE * vector < body.len() { Width::Scalar } else { widest(body) }
}

/// A loop with no arithmetic copies, fills or masks. Its width is that of most of its loads and stores.
fn of_copying(body: &[Work]) -> Width {
    let mut widths = Vec::from_iter(body.iter().filter(|work| work.uses_memory).map(|work| work.width));
    widths.sort_unstable();
    widths.get(widths.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}
