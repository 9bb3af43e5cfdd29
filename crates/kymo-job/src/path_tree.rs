//! Stores many paths, such as call stacks, with each shared prefix once.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Node(u32);

impl Node {
    /// Of a path that is not empty, counted from 0.
    pub fn index(self) -> Option<u32> {
        self.0.checked_sub(1)
    }
}

pub struct PathTree<T> {
    /// Node `n` is at `n - 1`, so parents come before their children.
    nodes: IndexSet<(Node, T), FxBuildHasher>,
}

impl<T> Default for PathTree<T> {
    fn default() -> Self {
        Self { nodes: IndexSet::default() }
    }
}

impl<T: Serialize> Serialize for PathTree<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.nodes)
    }
}

impl<'de, T: Deserialize<'de> + Eq + Hash> Deserialize<'de> for PathTree<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|nodes| Self { nodes: IndexSet::from_iter(nodes) })
    }
}

impl<T: Copy + Eq + Hash> PathTree<T> {
    pub fn child(&mut self, parent: Node, step: T) -> Node {
        Node(self.nodes.insert_full((parent, step)).0 as u32 + 1)
    }

    pub fn insert(&mut self, path: impl IntoIterator<Item = T>) -> Node {
        path.into_iter().fold(Node::default(), |parent, step| self.child(parent, step))
    }

    pub fn find(&self, path: impl IntoIterator<Item = T>) -> Option<Node> {
        let child = |parent, step| Some(Node(self.nodes.get_index_of(&(parent, step))? as u32 + 1));
        path.into_iter().try_fold(Node::default(), child)
    }

    /// How many paths there are, without the empty one.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// The parent and last step of the path with this [`Node::index`].
    pub fn at(&self, index: usize) -> (Node, T) {
        self.nodes[index]
    }

    /// The steps of a path, last first.
    pub fn upwards(&self, mut node: Node) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || {
            let &(parent, step) = self.nodes.get_index(node.0.checked_sub(1)? as usize)?;
            node = parent;
            Some(step)
        })
    }

    /// The steps of a path, first to last.
    pub fn path(&self, node: Node) -> Vec<T> {
        let mut steps: Vec<T> = self.upwards(node).collect();
        steps.reverse();
        steps
    }

    pub fn steps(&self) -> impl Iterator<Item = T> {
        self.nodes.iter().map(|&(_, step)| step)
    }

    /// Adds every path of `other`, and returns what translates its nodes.
    pub fn merge(&mut self, other: &Self) -> impl Fn(Node) -> Node + use<T> {
        let mut merged = vec![Node::default()];
        for &(parent, step) in &other.nodes {
            merged.push(self.child(merged[parent.0 as usize], step));
        }
        move |node| merged[node.0 as usize]
    }
}
