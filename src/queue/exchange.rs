//! Waiting for room or for a message, and holding the bytes that were waited for.

use std::sync::Arc;
use std::time::Duration;

use super::ledger::{Ledger, Place};
use super::process::Process;
use super::shared::{Claim, Locked, Shared};
use super::sync::Time;
use crate::error::{Error, Result, ensure, error};
use crate::sort;

/// No event tells of a death, so those who lack room look for one this often.
const PATROL_INTERVAL: Duration = Duration::from_millis(100);
/// Longer than a waiting sender ever sleeps.
const CLAIM_LIFE: Duration = Duration::from_millis(250);

/// How long a call may wait, and how.
#[derive(Clone, Copy)]
pub struct Patience {
    pub deadline: Time,
    /// False with one CPU, where spinning only holds up the process that is awaited.
    pub may_spin: bool,
}

/// A message's bytes, which belong to this process until this is dropped.
pub struct Hold {
    shared: Arc<Shared>,
    place: Place,
    holder: Process,
    is_published: bool,
}

impl Hold {
    fn new(shared: &Arc<Shared>, place: Place) -> Self {
        Self { shared: shared.clone(), place, holder: Process::current(), is_published: false }
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.shared.address_of(&self.place)
    }

    pub fn size(&self) -> usize {
        self.place.bytes.len()
    }

    /// Hands a message that has been written to the receivers.
    pub fn publish(self) -> Result<()> {
        self.make_ready(|ledger, place| ledger.publish(place.index))
    }

    /// Leaves a message that was taken for another receive.
    pub fn put_back(self) -> Result<()> {
        self.make_ready(|ledger, place| ledger.put_back(place.index))
    }

    fn make_ready(mut self, change: impl FnOnce(&mut Ledger<'_>, &Place)) -> Result<()> {
        let mut locked = self.shared.lock(Time::NEVER)?;
        self.shared.arrival().announce();
        change(&mut locked.ledger, &self.place);
        self.is_published = true;
        Ok(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A forked child has a copy of this, but the message is still its parent's.
        if self.is_published || self.holder != Process::current() {
            return;
        }
        // Only a damaged lock fails, which the next call reports.
        if let Ok(mut locked) = self.shared.lock(Time::NEVER) {
            self.shared.room().announce();
            locked.ledger.release(self.place.index, self.holder);
        }
    }
}

/// Waits until `size` bytes can be set aside.
pub fn reserve(shared: &Arc<Shared>, size: usize, patience: Patience) -> Result<Hold> {
    let mut sender = Sender { shared, size, claimed_until: None };
    let place = sender.wait_for_room(patience);
    sender.withdraw_claim();
    Ok(Hold::new(shared, place?))
}

struct Sender<'a> {
    shared: &'a Shared,
    size: usize,
    claimed_until: Option<Time>,
}

impl Sender<'_> {
    fn wait_for_room(&mut self, Patience { deadline, may_spin }: Patience) -> Result<Place> {
        let (shared, holder) = (self.shared, Process::current());
        let mut is_last_try = false;
        loop {
            let mut locked = shared.lock(deadline)?;
            let may_go = !self.must_give_way(&locked);
            if let Some(place) = may_go.then(|| locked.ledger.reserve(self.size, holder)).flatten()
            {
                return Ok(place);
            }
            if is_last_try {
                return Err(no_room(&locked.ledger, self.size));
            }
            let now = Time::now();
            is_last_try = now >= deadline;
            if is_last_try || now >= locked.notes.next_patrol {
                patrol(shared, locked, deadline)?;
                continue;
            }
            if may_go && locked.ledger.has_vacancy() {
                self.claim(&mut locked, now);
            }
            let seen = shared.room().observe();
            drop(locked);
            shared.room().wait(seen, deadline.min(now.after(PATROL_INTERVAL)), may_spin)?;
        }
    }

    /// Without this, a stream of small messages could keep a large one out for ever.
    fn must_give_way(&self, locked: &Locked<'_>) -> bool {
        let Claim { size, until } = locked.notes.claim;
        size > self.size && Time::now() < until && size <= locked.ledger.stretch()
    }

    fn claim(&mut self, locked: &mut Locked<'_>, now: Time) {
        if self.size <= locked.ledger.stretch() {
            let until = now.after(CLAIM_LIFE);
            locked.notes.claim = Claim { size: self.size, until };
            self.claimed_until = Some(until);
        }
    }

    /// Those who gave way are not woken, since a caller whose time ran out often calls again.
    fn withdraw_claim(&self) {
        if let Some(until) = self.claimed_until
            && let Ok(locked) = self.shared.lock(until)
            && locked.notes.claim.until == until
        {
            locked.notes.claim = Claim::default();
        }
    }
}

fn no_room(ledger: &Ledger<'_>, size: usize) -> Error {
    let summary = &*ledger.summary;
    error!(
        TimedOut,
        "the time ran out with no room for a message of {size} bytes: the queue has {} of {} \
         messages, receivers hold {} more, and {} of its {} bytes are in use",
        summary.filling + summary.ready,
        ledger.capacity,
        summary.lent,
        summary.used_bytes,
        ledger.buffer_bytes
    )
}

/// Waits for a message, and says whether it may be kept in place.
pub fn take(shared: &Arc<Shared>, patience: Patience) -> Result<(Hold, bool)> {
    let (Patience { deadline, may_spin }, holder) = (patience, Process::current());
    loop {
        let mut locked = shared.lock(deadline)?;
        if locked.ledger.summary.ready > 0 {
            shared.room().announce();
        }
        if let Some((place, is_lent)) = locked.ledger.take(holder) {
            // What stands in the way of lending may belong to the dead. The message is this
            // call's in any case, so a patrol that fails is left to the next.
            if !is_lent && Time::now() >= locked.notes.next_patrol {
                let _ = patrol(shared, locked, deadline);
            }
            return Ok((Hold::new(shared, place), is_lent));
        }
        let seen = shared.arrival().observe();
        drop(locked);
        ensure!(Time::now() < deadline, TimedOut, "the time ran out with the queue empty");
        shared.arrival().wait(seen, deadline, may_spin)?;
    }
}

/// Frees the messages of processes that have ended. The lock is not held while they are looked up.
pub fn patrol(shared: &Shared, locked: Locked<'_>, deadline: Time) -> Result<()> {
    locked.notes.next_patrol = Time::now().after(PATROL_INTERVAL);
    let held = locked.ledger.held();
    drop(locked);
    let mut ended = Vec::from_iter(held.iter().map(|&(_, holder)| holder));
    sort::ascending(&mut ended);
    ended.dedup();
    ended.retain(|&holder| holder != Process::current() && holder.has_ended());
    if !ended.is_empty() {
        let mut locked = shared.lock(deadline)?;
        shared.room().announce();
        for (index, holder) in locked.ledger.held() {
            if ended.contains(&holder) {
                locked.ledger.release(index, holder);
            }
        }
    }
    Ok(())
}
