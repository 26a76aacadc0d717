//! A seeded search for the input that costs a parser most.

use std::fmt;

use fastrand::Rng;

use crate::domain::work;

const SEARCH_BYTES: usize = 2_048;
const STARTS: usize = 3;
const MUTATIONS: usize = 100;
const MAX_PIECES: usize = 8;

/// What a piece puts before the pieces that follow it, and what after them.
pub type Brackets = (&'static str, &'static str);

pub struct Parser<'a> {
    pub words: Vec<Brackets>,
    /// The longest input that reaches it.
    pub max_bytes: usize,
    /// The work that any input may cost, and how much more for each byte.
    pub allowed: (usize, usize),
    /// Measures its work with [`measure`], which leaves out the making of the request.
    pub run: &'a dyn Fn(&str) -> usize,
}

/// Allocated bytes, with 32 more for each allocation and 4 for each counted step.
pub fn measure<T>(parse: impl FnOnce() -> T) -> usize {
    let before = work::STEPS.get();
    let allocated = allocation_counter::measure(|| drop(parse()));
    4 * (work::STEPS.get() - before) + (allocated.bytes_total + 32 * allocated.count_total) as usize
}

/// An input at any size.
#[derive(Debug, Clone)]
pub struct Recipe(Vec<(Brackets, Times)>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Times {
    Exactly(usize),
    /// The pieces that fill share whatever size is left.
    Fill,
}

impl Recipe {
    fn at(&self, size: usize) -> String {
        let length = |(open, close): Brackets| open.len() + close.len();
        let fixed: usize =
            self.0.iter().map(|&(word, times)| if let Times::Exactly(n) = times { n * length(word) } else { 0 }).sum();
        let share = size.saturating_sub(fixed) / self.0.iter().filter(|it| it.1 == Times::Fill).count().max(1);
        let (mut start, mut end) = (String::new(), String::new());
        for &(word, times) in &self.0 {
            let times = if let Times::Exactly(n) = times { n } else { share / length(word) };
            // `@@@` makes the repeats differ, as an object's keys must.
            start.extend((0..times).map(|n| word.0.replace("@@@", &format!("{n:03x}"))));
            end.insert_str(0, &word.1.repeat(times));
        }
        start + &end
    }

    fn mutated(&self, words: &[Brackets], rng: &mut Rng) -> Self {
        let mut pieces = self.0.clone();
        for _ in 0..rng.usize(1..=2) {
            let times = [Times::Exactly(1), Times::Exactly(rng.usize(2..64)), Times::Fill][rng.usize(..3)];
            let at = rng.usize(..=pieces.len());
            match rng.usize(..4) {
                0 if at < pieces.len() => drop(pieces.remove(at)),
                1 if at < pieces.len() => pieces[at].1 = times,
                _ if pieces.len() < MAX_PIECES => pieces.insert(at, (words[rng.usize(..words.len())], times)),
                _ => {}
            }
        }
        Self(pieces)
    }
}

pub struct Costliest {
    recipe: Recipe,
    /// At a quarter of the greatest size, and at that size.
    work: [usize; 2],
    allowed: (usize, usize),
    bytes: usize,
}

impl Costliest {
    /// Four times the size may cost six times the work, since a list that grows doubles its room.
    pub fn is_linear(&self) -> bool {
        let ([short, long], (fixed, per_byte)) = (self.work, self.allowed);
        long <= fixed + per_byte * self.bytes && long <= fixed + self.bytes + 6 * short
    }
}

impl fmt::Display for Costliest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { recipe, work: [short, long], bytes, .. } = self;
        write!(
            f,
            "{long} for {bytes} bytes ({} each), and {short} for a quarter of them: {recipe:?}",
            long / bytes.max(&1)
        )
    }
}

impl Parser<'_> {
    /// Climbs at a small size from several starts, and grows what each has reached to the full size.
    pub fn search(&self) -> Vec<Costliest> {
        let size = SEARCH_BYTES.min(self.max_bytes);
        let cost =
            |recipe: &Recipe| Some(recipe.at(size)).filter(|it| it.len() <= size).map_or(0, |it| (self.run)(&it));
        let climb = |seed| {
            let (mut rng, mut best) = (Rng::with_seed(seed as u64), (0, Recipe(Vec::new())));
            for _ in 0..MUTATIONS {
                let recipe = best.1.mutated(&self.words, &mut rng);
                let work = cost(&recipe);
                if work >= best.0 {
                    best = (work, recipe);
                }
            }
            let inputs = [self.max_bytes / 4, self.max_bytes].map(|size| best.1.at(size));
            let work = inputs.each_ref().map(|input| (self.run)(input));
            Costliest { recipe: best.1, work, allowed: self.allowed, bytes: inputs[1].len() }
        };
        (0..STARTS).map(climb).collect()
    }

    #[track_caller]
    pub fn assert_linear(&self) {
        let found = self.search();
        found.iter().for_each(|it| println!("{it}"));
        assert!(found.iter().all(Costliest::is_linear), "allowed: {:?}", self.allowed);
    }
}
