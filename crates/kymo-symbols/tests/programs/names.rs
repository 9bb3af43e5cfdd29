//! A trait method inlined into a function of a module.

unsafe extern "C" {
    safe fn here(label: *const std::ffi::c_char);
}

trait Shape {
    fn draw(&self);
}

struct Square;

impl Shape for Square {
    #[inline(always)]
    fn draw(&self) {
        here(c"method".as_ptr());
    }
}

mod canvas {
    use super::Shape;

    #[inline(never)]
    pub fn paint() {
        super::Square.draw();
    }
}

fn main() {
    canvas::paint();
}
