//! Says in words what a pass has done to a program, for the log.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use crate::graph::Program;
use crate::ops::Operator;

/// The type and the operator of each operation. It keeps no weights alive.
pub struct Census(Vec<(Arc<str>, Weak<dyn Operator>)>);

impl Census {
    pub fn of(program: &Program) -> Self {
        let operations = program.operations.iter();
        Self(operations.map(|op| (op.op_type.clone(), Arc::downgrade(&op.operator))).collect())
    }

    /// Such as "5 operations became 3: -2 Conv, +2 Conv+Relu, -2 Relu".
    pub fn changes_in(&self, later: &Self) -> String {
        let mut gains = BTreeMap::new();
        for (census, sign) in [(self, -1), (later, 1)] {
            census.0.iter().for_each(|(op_type, _)| *gains.entry(op_type).or_insert(0) += sign);
        }
        gains.retain(|_, gain| *gain != 0);
        let (before, after) = (self.0.len(), later.0.len());
        if !gains.is_empty() {
            let gains = Vec::from_iter(gains.iter().map(|(name, gain)| format!("{gain:+} {name}")));
            return format!("{before} operations became {after}: {}", gains.join(", "));
        }
        let old: HashSet<_> = self.operators().collect();
        match later.operators().filter(|operator| !old.contains(operator)).count() {
            0 => "no operation changed".to_owned(),
            rewritten => format!("{rewritten} of {after} operations were rewritten"),
        }
    }

    fn operators(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(_, operator)| operator.as_ptr().addr())
    }
}
