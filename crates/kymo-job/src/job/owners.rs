//! Shares a job out among the processes of a cluster.
//!
//! Each of the job's processes has one *owner* in the cluster: the one that matches its messages. Only the owner knows
//! where its chunks are, and so every pass over its records runs there. The cluster's first process joins the job and
//! builds the tables, so it holds all else that is known of every process. The others hold that only for their own.

use kymo_format::mpi::SharedGroups;
use kymo_format::read::ChunkTable;

use super::names::SharedNames;
use super::{Job, Process, ProcessIndex};
use crate::cluster::{Cluster, Transferable, map_with_progress};

/// A process sends about this much of its tables of chunks at a time, so that few exist twice.
const TABLE_BYTES_AT_ONCE: usize = 1 << 20;

impl Job {
    /// The first process gives the whole job, and how many `images` it listed. All give the `tables` of those they read.
    pub(super) fn share_out(&mut self, images: usize, tables: Vec<ChunkTable>, cluster: &Cluster) {
        let count;
        (count, self.worlds) = cluster.broadcast(|| (self.processes.len(), std::mem::take(&mut self.worlds)));
        self.launch_settings = cluster.broadcast(|| std::mem::take(&mut self.launch_settings));
        self.processes.extend((self.processes.len()..count).map(|index| Process::elsewhere(ProcessIndex(index))));
        self.owners = self.choose_owners(cluster);

        let mut process_of_image = vec![None; images];
        self.held().for_each(|process| process_of_image[process.recorded.listed] = Some(process.index));
        self.send_to_owners(cluster);
        let mut names = SharedNames::default();
        self.held_mut().for_each(|process| process.recorded.names.share(&mut names));
        let tables = cluster.scatter(process_of_image).into_iter().zip(tables);
        self.move_tables(tables.filter_map(|(process, table)| Some((process?, table))), cluster);
    }

    fn choose_owners(&self, cluster: &Cluster) -> Vec<u32> {
        let mut owners = vec![None; self.processes.len()];
        for world in self.worlds() {
            for (member, process) in world.members.iter().enumerate() {
                owners[process.index.0] = Some(cluster.owner(world.shard_of(member), world.shards()) as u32);
            }
        }
        let without_mpi = owners.iter().filter(|owner| owner.is_none()).count();
        for (place, owner) in owners.iter_mut().filter(|owner| owner.is_none()).enumerate() {
            *owner = Some(cluster.owner(place, without_mpi) as u32);
        }
        owners.into_iter().flatten().collect()
    }

    fn owner(&self, process: ProcessIndex) -> usize {
        self.owners[process.0] as usize
    }

    fn send_to_owners(&mut self, cluster: &Cluster) {
        // The stacks are the bulk, and only the first process names them.
        let stacks = Vec::from_iter(self.held_mut().map(|it| std::mem::take(&mut it.recorded.samples.stacks)));
        let own: Vec<Process> = cluster.send_copies(self.held().map(|process| (self.owner(process.index), process)));
        self.held_mut().zip(stacks).for_each(|(process, stacks)| process.recorded.samples.stacks = stacks);

        let mut groups = SharedGroups::default();
        for mut process in own {
            // The first process has kept the groups within their limit.
            _ = process.recorded.mpi.definitions.share(&mut groups);
            let index = process.index;
            self.processes[index.0] = process;
        }
    }

    fn move_tables(&mut self, tables: impl Iterator<Item = (ProcessIndex, ChunkTable)>, cluster: &Cluster) {
        let mut tables = tables.peekable();
        while cluster.gather(vec![tables.peek().is_some()]).contains(&true) {
            let (mut parts, mut bytes) = (Vec::from_iter((0..cluster.size()).map(|_| Vec::new())), 0);
            while let Some((process, table)) = tables.next_if(|_| bytes < TABLE_BYTES_AT_ONCE) {
                bytes += table.bytes();
                parts[self.owner(process)].push((process, table));
            }
            for (process, table) in cluster.exchange(parts) {
                self.processes[process.0].recorded.image.put_table(table);
            }
        }
    }

    /// The processes whose facts are here: all of them, on the cluster's first process.
    pub fn held(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|process| process.recorded.is_here())
    }

    pub(super) fn held_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.processes.iter_mut().filter(|process| process.recorded.is_here())
    }

    fn own(&self, cluster: &Cluster) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|process| self.owner(process.index) == cluster.rank())
    }

    /// What `work` gives for each process, by its index. Its owner does the work, and only the cluster's first process
    /// gets the results. `label` tells of the progress.
    pub fn map<T: Transferable>(
        &self,
        cluster: &Cluster,
        label: &'static str,
        work: impl Fn(&Process) -> T + Sync,
    ) -> Vec<T> {
        let mut all = cluster.gather_at_first(self.map_own(cluster, label, work));
        all.sort_unstable_by_key(|&(process, _)| process);
        all.into_iter().map(|(_, result)| result).collect()
    }

    /// What `work` gives for each process that this one owns.
    pub fn map_own<T: Send>(
        &self,
        cluster: &Cluster,
        label: &'static str,
        work: impl Fn(&Process) -> T + Sync,
    ) -> Vec<(ProcessIndex, T)> {
        map_with_progress(label, &Vec::from_iter(self.own(cluster)), |process| (process.index, work(process)))
    }

    /// Takes results for this one's own processes. Returns those for all that it holds, in no order.
    pub fn with_copies_at_first<T: Transferable>(
        cluster: &Cluster,
        mut own: Vec<(ProcessIndex, T)>,
    ) -> Vec<(ProcessIndex, T)> {
        let others: Vec<(ProcessIndex, T)> = cluster.send_copies(own.iter().map(|result| (0, result)));
        own.extend(others);
        own
    }

    /// The first process works out `value` for each process that another owns. Each other gets those of its own.
    pub fn tell_owners<T: Transferable>(
        &self,
        cluster: &Cluster,
        value: impl Fn(&Process) -> Option<T>,
    ) -> Vec<(ProcessIndex, T)> {
        let foreign = self.processes.iter().filter(|it| cluster.is_first() && self.owner(it.index) != cluster.rank());
        cluster.send_copies(foreign.filter_map(|it| Some((self.owner(it.index), (it.index, value(it)?)))))
    }

    /// After the last pass: tells the first process of the chunks that the others could not read.
    pub fn gather_damage(&self, cluster: &Cluster) {
        let damaged = self.own(cluster).filter(|process| process.recorded.image.damage_since_opening().is_some());
        for process in cluster.gather_at_first(damaged.map(|process| process.index).collect()) {
            self.processes[process.0].recorded.image.note_failed_read();
        }
    }
}
