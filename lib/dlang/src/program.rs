//! From sources to a program that is ready to run.

use crate::source::{Mistake, Position};
use crate::syntax::{self, Context};
use crate::{Description, Error, Options, Source, check, ir};

/// Types and constants that every script may use, or define for itself.
const PRELUDE: &str = include_str!("prelude.d");

/// A checked script.
#[derive(Debug)]
pub struct Program {
    pub(crate) code: ir::Code,
    options: Options,
    sources: Vec<Source>,
    first_target: Option<Position>,
}

/// Checks `sources` as one program. `macro_arguments` are `$1` and onward.
/// `$target` stays a symbol, so that mistakes show before the target starts.
pub fn compile(
    sources: &[Source],
    macro_arguments: &[String],
    options: Options,
) -> Result<Program, Error> {
    let mut sources = sources.to_vec();
    if options.language.preprocess {
        for source in &mut sources {
            *source = syntax::preprocess(source, &options.language.preprocessor_arguments)?;
        }
    }
    let prelude = sources.len();
    sources.push(Source::script("prelude", PRELUDE.to_owned()));
    let explain = |mistake: Mistake| mistake.explain(&sources);

    let mut context = Context::new(macro_arguments, options);
    let mut parse = |index: usize| syntax::parse(&sources[index], index, &mut context);
    let predefined = parse(prelude).map_err(explain)?;
    let mut items = Vec::new();
    for index in 0..prelude {
        items.extend(parse(index).map_err(explain)?);
    }
    let code = check::check(&predefined, &items, &context.options).map_err(explain)?;
    if code.clauses.is_empty() {
        let name = &sources[0].name;
        return Err(Error(format!(
            "{name}: no probes are named; write a clause, such as `pid$target::main:entry {{ }}`"
        )));
    }
    if let Some(idle) = code.descriptions.iter().find(|it| !it.can_match())
        && !context.options.allow_unmatched
    {
        return Err(explain(idle.position.mistake(format!(
            "{idle} does not match any probes; write BEGIN, END, tick-1s, syscall::name:entry \
             or pid$target:module:function:entry"
        ))));
    }
    context.check_all_arguments_used().map_err(Error)?;
    Ok(Program {
        code,
        options: context.options,
        first_target: context.first_target,
        sources,
    })
}

impl Program {
    /// The options, with the script's `#pragma D option` lines applied.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The descriptions of all clauses, in the order of the text.
    pub fn descriptions(&self) -> &[Description] {
        &self.code.descriptions
    }

    /// An error that points at one of [`Self::descriptions`].
    pub fn error_at(&self, description: usize, message: &str) -> Error {
        let position = self.descriptions()[description].position;
        position.mistake(message).explain(&self.sources)
    }

    /// The error to give when there is no process to trace, if the program needs one.
    pub fn needs_target(&self) -> Option<Error> {
        let mut descriptions = self.descriptions().iter();
        let probe =
            descriptions.find(|it| it.can_match() && !it.is_special() && it.tick().is_none());
        let position = probe.map(|it| it.position).or(self.first_target)?;
        let mistake = position.mistake("this needs a process: add -c 'COMMAND' or -p PID");
        Some(mistake.explain(&self.sources))
    }

    /// Whether a clause of the pid provider or of a static probe reads `errno`, for which every
    /// system call must be watched.
    pub fn reads_errno_in_functions(&self) -> bool {
        let clauses = self.code.clauses.iter().filter(|it| it.reads_errno);
        let mut descriptions = clauses.flat_map(|it| &self.descriptions()[it.descriptions.clone()]);
        descriptions.any(|description| description.process(0).is_some())
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        const MOST: usize = 10;
        let warning = |&position| {
            let place = self.locate(position);
            format!("warning: {place}: this overflows `int`, as in C; add L to a constant")
        };
        self.code.overflows.iter().take(MOST).map(warning).collect()
    }

    pub(crate) fn locate(&self, position: Position) -> String {
        self.sources[position.source].locate(position.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Firing, Session};

    const SCRIPT: &str = r#"
        typedef struct node { char name [ 4 ] ; unsigned bits : 3 ; struct node * next ; } node_t ;
        enum { A , B = 4 } ; node_t nodes [ string , int ] ; self node_t * p ; this long t [ 3 ] ;
        inline string word [ int n ] = n > A ? lltostr ( n , 16 ) : "none" ;
        BEGIN , END / ! self -> p || arg0 / {
            self -> p = ( node_t * ) copyin ( arg1 , sizeof ( node_t ) ) ;
            nodes [ "a" , 1 ] = * self -> p ; nodes [ "a" , 1 ] . bits ++ ;
            s = substr ( stringof ( self -> p -> name ) , -1 , 2 ) ; n += this -> t [ arg2 % 3 ] ;
            if ( s != NULL ) { @a [ s , ustack ( ) ] = lquantize ( n , 0 , 9 , 1 , -1 ) ; }
            else trace ( nodes [ s , 0 ] ) ;
            @b [ word [ B ] ] = stddev ( 0x7fffffffffffffff << 1 ) ; normalize ( @b , -1 ) ;
            printf ( "%-*.*s%#x%Y" , 3 , 2 , s , rindex ( s , "a" , n ) , n ) ;
            printa ( "%s%@d" , @b ) ; trunc ( @a , n ) ; tracemem ( alloca ( 9 ) , 8 ) ;
        } ERROR { trace ( arg5 / arg4 ) ; }"#;

    struct Noise;

    impl Firing for Noise {
        fn argument(&mut self, index: usize) -> u64 {
            index as u64
        }
        fn pid(&self) -> u32 {
            0
        }
        fn tid(&self) -> u32 {
            0
        }
        fn read(&mut self, _: u64, buffer: &mut [u8]) -> usize {
            buffer.fill(0xfe);
            buffer.len()
        }
    }

    #[test]
    fn a_damaged_script_gets_a_message_or_runs() {
        let words: Vec<_> = SCRIPT.split_whitespace().collect();
        let (mut rng, mut runs) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..1500 {
            let mut damaged = words.clone();
            let at = rng.usize(..words.len());
            let is_word = |text: &str| text.starts_with(|first: char| !"(){}[],;".contains(first));
            let like = words.iter().filter(|it| is_word(it) == is_word(words[at]));
            damaged[at] = rng.choice(like.collect::<Vec<_>>()).unwrap();
            let source = Source::clauses(damaged.join(" "));
            match compile(&[source], &[], Options::default()) {
                Err(error) => assert!(error.to_string().starts_with("-n:1:"), "{error}"),
                Ok(program) => {
                    let (mut session, out) = (Session::new(program, 0), &mut Vec::new());
                    session.begin(&mut Noise, out).unwrap();
                    session.end(&mut Noise, out).unwrap();
                    session.print_aggregations(out).unwrap();
                    runs += 1;
                }
            }
        }
        assert!(runs > 100, "only {runs} scripts got as far as running");
    }
}
