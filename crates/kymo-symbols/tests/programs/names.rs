//! A trait method inlined into a function of a module, and a generic function.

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

fn measure<T>() {
    here(c"generic".as_ptr());
}

fn main() {
    canvas::paint();
    measure::<u8>();
}
