//! Lets a connection finish what it can do now, before the next one has its turn.
//!
//! hyper goes back to the scheduler after each piece of a request's body. Open connections then
//! take turns, and each body has left the processor's cache by the time it is whole.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Enough for a body of a megabyte, which delays the other connections by a millisecond.
const MOST_ROUNDS: usize = 32;

#[derive(Default)]
struct Gate {
    is_woken: AtomicBool,
    /// The task, while it waits.
    parked: AtomicWaker,
}

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_woken.swap(true, SeqCst) {
            self.parked.wake();
        }
    }
}

/// Polls `work` again at once whenever it has woken itself.
pub(crate) async fn eagerly<F: Future>(mut work: Pin<&mut F>) -> F::Output {
    let gate = Arc::<Gate>::default();
    let waker = Waker::from(gate.clone());
    poll_fn(|cx| {
        gate.parked.take();
        for _ in 0..MOST_ROUNDS {
            gate.is_woken.store(false, SeqCst);
            if let done @ Poll::Ready(_) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                return done;
            }
            if !gate.is_woken.load(SeqCst) {
                break;
            }
        }
        gate.parked.register(cx.waker());
        if gate.is_woken.load(SeqCst) {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}
