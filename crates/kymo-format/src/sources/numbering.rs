//! The macros behind the registry, which refuse to compile two kinds with one number.

/// How many of `all` share a number with `one`. Each is a first and a last number.
pub const fn overlaps(all: &[[u32; 2]], one: [u32; 2]) -> usize {
    match all {
        [] => 0,
        [[first, last], rest @ ..] => (*first <= one[1] && one[0] <= *last) as usize + overlaps(rest, one),
    }
}

macro_rules! assert_all_differ {
    ($($name:ident = $first:literal $(..= $last:literal)?,)*) => {
        const _: () = {
            let all = [$([$first, ($($last,)? $first,).0],)*];
            $(assert!(
                numbering::overlaps(&all, [$first, ($($last,)? $first,).0]) == 1,
                concat!(stringify!($name), " has the number of another kind"),
            );)*
        };
    };
}

/// Gives `$owner` a constant for each kind, which `$make` makes from the number. A kind may reserve a range of numbers,
/// and is then the first of them.
macro_rules! kinds {
    ($owner:ty, $type:ty, $make:path; $($(#[$doc:meta])* $name:ident = $first:literal $(..= $last:literal)?,)*) => {
        impl $owner {
            $($(#[$doc])* pub const $name: $type = $make($first);)*
            /// The highest number in use.
            pub const LAST_NUMBER: u32 = {
                let mut most = 0;
                $(most = if ($($last,)? $first,).0 > most { ($($last,)? $first,).0 } else { most };)*
                most
            };
        }
        assert_all_differ! { $($name = $first $(..= $last)?,)* }
    };
}

/// Makes [`Fact`](super::Fact) of the structs that `facts!` made.
macro_rules! fact_tags {
    ($($name:ident $(<$life:lifetime>)? = $tag:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fact<'a> { $(#[doc = concat!("Tag ", $tag, ".")] $name($name $(<$life>)?),)* }

        $(impl<'a> From<$name $(<$life>)?> for Fact<'a> {
            fn from(fact: $name $(<$life>)?) -> Self {
                Self::$name(fact)
            }
        })*

        impl<'a> Fact<'a> {
            pub(crate) fn tag(&self) -> u8 {
                match self { $(Self::$name(_) => $tag,)* }
            }

            /// One of each kind.
            #[cfg(test)]
            pub(crate) fn all_drawn(draw: &mut crate::round_trips::Draw) -> Vec<Self> {
                vec![$(Self::$name(draw.any()),)*]
            }

            pub(crate) fn write_body(&self, writer: &mut Writer) {
                match self { $(Self::$name(fact) => fact.write(writer),)* }
            }

            /// `None` for an unknown tag.
            pub(crate) fn read_body(tag: u8, mut body: Reader<'a>) -> Result<Option<Self>, Malformed> {
                Ok(match tag {
                    $($tag => Some(Self::$name(Field::read(&mut body)?)),)*
                    _ => None,
                })
            }
        }
        assert_all_differ! { $($name = $tag,)* }
    };
}

#[cfg(test)]
mod tests {
    use super::overlaps;

    #[test]
    fn a_number_collides_with_its_equal_and_with_a_range_around_it() {
        let all = [[1, 1], [2, 2], [2, 2], [4, 7], [6, 6], [8, 8]];
        assert_eq!(all.map(|one| overlaps(&all, one)), [1, 2, 2, 2, 2, 1]);
    }
}
