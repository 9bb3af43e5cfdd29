//! Who calls a function, and whom it calls. In a recursion only the innermost call counts, so that the rows of
//! either table sum to the function's total time.

use kymo_job::Location;

use crate::aggregate::Aggregator;
use crate::tables::omp_threads;
use crate::{Analysis, By, Table, Value};

impl Analysis {
    /// `function`'s total time by the site that called it. The caller is `[root]` where a stack starts there.
    pub fn callers(&self, function: &str, by: By) -> Table {
        self.neighbours(function, by, &["caller", "site"], |stack, at| match stack[..at].last() {
            Some(&caller) => vec![self.code.name(caller).into(), self.code.site(caller).into()],
            None => vec!["[root]".into(), Value::Null],
        })
    }

    /// `function`'s total time by what it called. The callee is `[self]` for its own time.
    pub fn callees(&self, function: &str, by: By) -> Table {
        self.neighbours(function, by, &["callee"], |stack, at| {
            vec![stack.get(at + 1).map_or("[self]", |&callee| self.code.name(callee)).into()]
        })
    }

    fn neighbours(
        &self,
        function: &str,
        by: By,
        keys: &[&str],
        key: impl Fn(&[Location], usize) -> Vec<Value>,
    ) -> Table {
        let mut rows = Aggregator::new(by, keys, &self.metric().columns()[1..]);
        for (place, stacks) in self.profile.by_place(&self.job, by) {
            for (stack, amount) in stacks.iter() {
                if let Some(at) = stack.iter().rposition(|&location| self.code.name(location) == function) {
                    rows.add(place, key(&stack, at), &[Value::from_amount(self.metric(), amount)]);
                }
            }
        }
        let mut table = rows.finish();
        omp_threads::add(self, &mut table);
        table
    }
}
