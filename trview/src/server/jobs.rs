//! Answers that take long. The page asks again and again, and gets the progress until the answer
//! is ready. Work that it has stopped asking about is called off.

use super::api::Answer;
use super::session::lock;
use crate::trace::Task;
use anyhow::{Result, bail};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long a request waits for its answer.
const WAIT: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(2);

struct Job {
    task: Arc<Task>,
    outcome: Mutex<Receiver<Result<String>>>,
    asked: Mutex<Instant>,
}

/// By their questions.
pub struct Jobs(Arc<Mutex<HashMap<String, Arc<Job>>>>);

impl Jobs {
    pub fn new() -> Self {
        let jobs = Self(Arc::default());
        let all = jobs.0.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(PATIENCE / 4);
                lock(&all).retain(|_, job| {
                    let is_wanted = lock(&job.asked).elapsed() < PATIENCE;
                    job.task.is_cancelled.store(!is_wanted, Relaxed);
                    is_wanted
                });
            }
        });
        jobs
    }

    /// Starts `work` unless it is under way, and waits for it a little.
    pub fn ask(
        &self,
        question: String,
        work: impl FnOnce(&Task) -> Result<String> + Send + 'static,
    ) -> Result<Answer> {
        let start = || {
            let (task, (send, outcome)) = (Arc::<Task>::default(), channel());
            let job = Job {
                task: task.clone(),
                outcome: Mutex::new(outcome),
                asked: Mutex::new(Instant::now()),
            };
            std::thread::spawn(move || send.send(work(&task)));
            Arc::new(job)
        };
        let job = lock(&self.0)
            .entry(question.clone())
            .or_insert_with(start)
            .clone();
        *lock(&job.asked) = Instant::now();
        let outcome = lock(&job.outcome);
        let received = outcome.recv_timeout(WAIT);
        let is_over = !matches!(received, Err(RecvTimeoutError::Timeout));
        let mut jobs = lock(&self.0);
        // If it is not listed, another request has taken the answer, and this one must ask anew.
        if !is_over || !jobs.get(&question).is_some_and(|it| Arc::ptr_eq(it, &job)) {
            return Ok(Answer::Working(job.task.progress()));
        }
        jobs.remove(&question);
        match received {
            Ok(json) => json.map(Answer::Ready),
            Err(_) => bail!("trview has failed at this; its terminal may say why"),
        }
    }
}
