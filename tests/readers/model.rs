//! Made-up traces: as a list of lines, as the text that they should give, and as files.

use std::collections::BTreeMap;
use trtools_format::annotation::{
    Annotation, Destination, GAP, OFF, SCHED, SWITCH, TRIGGER, VALUES, WAIT,
};
use trtools_format::trace::layout::end_chunk;
use trtools_format::trace::{
    Call, ChunkBuilder, Effort, Ending, FileHeader, Function, Packer, Run, Thread,
};
use trtools_testkit::Scratch;

/// One event. For `lost`, `call` is the count; for `stall`, `wait` and `gap`, which are no
/// events, it is when they end. A gap's `name` lists the calls that it leaves without an end.
/// A `trigger` or a `sched` is no event either, and its `name` is its text. Nor is an `off`,
/// or a `switch`, which goes to the `own` stack or to that of `call`.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub time: u64,
    pub cpu: u32,
    pub tid: u32,
    pub call: u64,
    pub kind: &'static str,
    pub depth: u32,
    pub name: String,
    /// The texts of its annotations of values.
    pub values: Vec<String>,
}

pub fn micros(nanoseconds: u64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}

impl Line {
    pub fn text(&self) -> String {
        let Self { cpu, tid, kind, .. } = self;
        let indent = "  ".repeat(self.depth.min(100) as usize);
        let (call, last) = match (self.kind, self.call) {
            ("lost", count) => ("-".to_owned(), count.to_string()),
            (_, 0) => ("-".to_owned(), indent + &self.name),
            (_, call) => (call.to_string(), indent + &self.name),
        };
        let mark = if self.values.is_empty() { "" } else { "  # " };
        format!(
            "{:>12} {cpu:4} {tid:6} {call:>6}  {kind:6}  {last}{mark}{}",
            micros(self.time),
            self.values.join(" ")
        )
    }
}

/// The lines of `text` that are not comments.
pub fn body(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.starts_with('#')).collect()
}

#[track_caller]
pub fn assert_lines<'a>(text: &str, expected: impl IntoIterator<Item = &'a Line>, case: &str) {
    let (found, expected) = (
        body(text),
        Vec::from_iter(expected.into_iter().map(Line::text)),
    );
    for at in 0..found.len().max(expected.len()) {
        let wanted = expected.get(at).map(String::as_str);
        assert_eq!(found.get(at).copied(), wanted, "event {at} of {case}");
    }
}

/// Writes a trace by hand, a call at a time.
#[derive(Default)]
pub struct Script {
    pub lines: Vec<Line>,
    pub time: u64,
    pub cpu: u32,
    pub tid: u32,
    /// The calls that the current thread has open.
    pub stack: Vec<Line>,
    stacks: BTreeMap<u32, Vec<Line>>,
    calls: u64,
}

impl Script {
    pub fn new() -> Self {
        Self {
            tid: 7,
            ..Self::default()
        }
    }

    pub fn wait(&mut self, nanoseconds: u64) -> &mut Self {
        self.time += nanoseconds;
        self
    }

    pub fn add(&mut self, kind: &'static str, call: u64, name: &str) -> &mut Self {
        self.lines.push(Line {
            time: self.time,
            cpu: self.cpu,
            tid: self.tid,
            call,
            kind,
            depth: self.stack.len() as u32,
            name: name.to_owned(),
            values: Vec::new(),
        });
        self
    }

    /// Gives values to the latest event.
    pub fn with(&mut self, values: &str) -> &mut Self {
        self.lines.last_mut().unwrap().values.push(values.into());
        self
    }

    /// Goes on as another thread, with the calls that it had open.
    pub fn thread(&mut self, tid: u32) -> &mut Self {
        self.stacks
            .insert(self.tid, std::mem::take(&mut self.stack));
        (self.tid, self.stack) = (tid, self.stacks.remove(&tid).unwrap_or_default());
        self
    }

    pub fn enter(&mut self, name: &str) -> &mut Self {
        self.calls += 1;
        self.add("enter", self.calls, name);
        self.stack.extend(self.lines.last().cloned());
        self
    }

    pub fn end(&mut self, kind: &'static str) -> &mut Self {
        let begun = self.stack.pop().unwrap();
        self.add(kind, begun.call, &begun.name)
    }

    pub fn exit(&mut self) -> &mut Self {
        self.end("exit")
    }

    /// The thread waits for the recorder.
    pub fn wait_for_tracex(&mut self, nanoseconds: u64) -> &mut Self {
        self.add("wait", self.time + nanoseconds, "")
            .wait(nanoseconds)
    }

    /// The thread's events are overwritten, and only its `kept` outermost calls stay open.
    pub fn gap(&mut self, nanoseconds: u64, kept: usize) -> &mut Self {
        let unended = Vec::from_iter(self.stack.drain(kept..).map(|it| it.call.to_string()));
        self.add("gap", self.time + nanoseconds, &unended.join(" "))
            .wait(nanoseconds)
    }

    /// A whole call that calls nothing.
    pub fn leaf(&mut self, name: &str, nanoseconds: u64) -> &mut Self {
        self.enter(name).wait(nanoseconds).exit()
    }
}

/// Three threads that move among three CPUs, and recurse. With `wild`, they also
/// swap stacks as coroutines do, lose events, and end calls that never began.
pub fn random(seed: u64, steps: usize, wild: bool) -> Vec<Line> {
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut script = Script::new();
    let (mut stacks, mut parked) = (BTreeMap::<u32, Vec<Line>>::new(), Vec::new());
    for _ in 0..steps {
        script.wait([0, dice.u64(..300), 255, dice.u64(..1 << (seed % 36))][dice.usize(..4)]);
        match dice.u32(..200) {
            0..10 => {
                stacks.insert(script.tid, std::mem::take(&mut script.stack));
                script.tid = [7, 8, 4_000_000][dice.usize(..3)];
                script.stack = stacks.remove(&script.tid).unwrap_or_default();
            }
            10..20 => script.cpu = [0, 1, 12][dice.usize(..3)],
            20..26 if wild => {
                std::mem::swap(&mut script.stack, &mut parked);
            }
            26 if wild => {
                script.stack.clear();
                script.add("lost", dice.u64(..3), "");
            }
            27 if wild && script.stack.is_empty() => _ = script.add("exit", 0, "f0"),
            ..115 if !script.stack.is_empty() => {
                script.end(["exit", "exit", "tail", "unwind"][dice.usize(..4)]);
            }
            _ => _ = script.enter(&format!("f{}", dice.u32(..6))),
        }
    }
    if !wild {
        stacks.insert(script.tid, std::mem::take(&mut script.stack));
        for (tid, stack) in stacks {
            (script.tid, script.stack) = (tid, stack);
            while !script.stack.is_empty() {
                script.wait(9).exit();
            }
        }
    }
    script.lines
}

/// A trace file, and where its chunks lie.
#[derive(Default)]
pub struct CpuFile {
    pub bytes: Vec<u8>,
    /// For each chunk of events, its bytes and the indexes of its lines.
    pub chunks: Vec<(std::ops::Range<usize>, Vec<usize>)>,
    builder: ChunkBuilder,
    pending: Vec<usize>,
}

impl CpuFile {
    fn close_chunk(&mut self, packer: &mut Packer) {
        let (start, effort) = (
            self.bytes.len(),
            [Effort::Full, Effort::Light][self.chunks.len() % 2],
        );
        self.bytes.extend(self.builder.finish(packer, effort).1);
        (self.chunks).push((start..self.bytes.len(), std::mem::take(&mut self.pending)));
    }
}

/// Encodes lines. A name like `a.c:f` is a static function that shares its name.
pub fn encode(lines: &[Line], chunk_events: usize, recording: u64) -> BTreeMap<u32, CpuFile> {
    let (mut files, mut packer) = (BTreeMap::<u32, CpuFile>::new(), Packer::new().unwrap());
    let (mut table, mut indexes) = (Vec::new(), BTreeMap::new());
    // The run so far: its place, next call, depth and open calls.
    let (mut place, mut next_call, mut depth, mut open) = (None, 0, 0, Vec::new());
    for (at, line) in lines.iter().enumerate() {
        let function = *indexes.entry(&line.name).or_insert_with(|| {
            let is_source = |it: &str| it.ends_with(".c") || ["sys", "sched", "mem"].contains(&it);
            let parts = line.name.split_once(':').filter(|it| is_source(it.0));
            let (source, name) = parts.unwrap_or(("", &line.name));
            table.push(Function {
                name: name.to_owned(),
                source: source.to_owned(),
                shares_name: !source.is_empty(),
                ordinal: table.len() as u32 + 1,
                module: "/nowhere/prog".into(),
            });
            table.len() as u32 - 1
        });
        let file = files.entry(line.cpu).or_default();
        if file.bytes.is_empty() {
            let (cpu, clock, start_unix_ns) = (line.cpu, 0, 0);
            file.bytes = FileHeader {
                cpu,
                clock,
                recording,
                start_unix_ns,
            }
            .encode();
        }
        if file.pending.len() == chunk_events || file.builder.is_full() {
            file.close_chunk(&mut packer);
        }
        let fits = match line.kind {
            "enter" => (line.call, line.depth) == (next_call, depth),
            _ => open.last().is_none_or(|&call| call == line.call),
        };
        if !fits || place != Some((line.cpu, line.tid)) || file.builder.is_empty() {
            (next_call, open) = (line.call, Vec::new());
            let name = format!("worker {}", line.tid).into();
            let thread = Thread {
                tid: line.tid,
                pid: 7,
                name,
            };
            let run = Run {
                thread,
                order: at as u64,
                next_call,
                depth: line.depth,
            };
            file.builder.start_run(line.time, &run);
        }
        (place, depth) = (Some((line.cpu, line.tid)), line.depth);
        file.pending.push(at);
        for values in &line.values {
            file.builder
                .annotate(&Annotation::on_next_event(&VALUES, values));
        }
        let how = match line.kind {
            "enter" => {
                file.builder.enter(line.time, function, &table);
                open.push(line.call);
                (next_call, depth) = (next_call + 1, depth + 1);
                continue;
            }
            "lost" => {
                file.builder.lose(line.time, line.call);
                place = None;
                continue;
            }
            "stall" => {
                file.builder.stall(&(line.time..line.call));
                continue;
            }
            "trigger" | "sched" => {
                let kind = if line.kind == "sched" {
                    &SCHED
                } else {
                    &TRIGGER
                };
                file.builder
                    .annotate(&Annotation::on_moment(kind, line.time, &line.name));
                continue;
            }
            "off" => {
                let function = &table[function as usize];
                (file.builder).annotate(&Annotation::on_function(&OFF, line.time, function));
                continue;
            }
            "switch" => {
                let mut annotation = Annotation::on_thread(&SWITCH, line.tid, line.time..line.time);
                annotation.destination = match (&line.name[..], line.call) {
                    ("own", _) => Destination::Own,
                    (_, 0) => Destination::New,
                    (_, call) => Destination::Call(call),
                };
                file.builder.annotate(&annotation);
                place = None;
                continue;
            }
            "wait" | "gap" => {
                let kind = if line.kind == "gap" { &GAP } else { &WAIT };
                let mut annotation = Annotation::on_thread(kind, line.tid, line.time..line.call);
                let calls = line.name.split_whitespace();
                annotation.unended = calls.map(|call| call.parse().unwrap()).collect();
                file.builder.annotate(&annotation);
                place = None;
                continue;
            }
            "exit" => Ending::Exit,
            "tail" => Ending::Tail,
            _ => Ending::Unwind,
        };
        let call = Call {
            number: line.call,
            depth,
        };
        file.builder.end(line.time, how, function, call, &table);
        open.pop();
    }
    let cpus: Vec<u32> = files.keys().copied().collect();
    for file in files.values_mut() {
        file.close_chunk(&mut packer);
        file.bytes
            .extend(end_chunk(lines[lines.len() - 1].time, &cpus));
    }
    files
}

/// Writes `OUT.cpu<n>`.
pub fn save(scratch: &Scratch, out: &str, files: &BTreeMap<u32, CpuFile>) {
    for (cpu, file) in files {
        scratch.write(format!("{out}.cpu{cpu}"), &file.bytes);
    }
}

/// A folder that holds the trace `out`.
pub fn folder_with(lines: &[Line]) -> Scratch {
    let scratch = Scratch::new();
    let chunk_events = if lines.len() > 50_000 {
        usize::MAX
    } else {
        700
    };
    save(&scratch, "out", &encode(lines, chunk_events, 1));
    scratch
}
