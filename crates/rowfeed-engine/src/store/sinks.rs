//! A job's open connections, with a loader for each output that has a table.

use rowfeed_model::target::Access;
use rowfeed_model::{Error, Result, Stop};

use super::Database;
use super::loader::{self, Loader};
use super::routing::Router;
use crate::Pipeline;
use crate::shape::{Piece, Route};

pub struct Sinks<'p> {
    pipeline: &'p Pipeline,
    /// One for each of the pipeline's targets.
    pub databases: Vec<Database>,
    /// One for each output.
    loaders: Vec<Option<Loader<'p>>>,
}

impl<'p> Sinks<'p> {
    pub fn connect(pipeline: &'p Pipeline, access: Access, stop: &Stop) -> Result<Self> {
        let connected = pipeline.targets.iter().map(|it| Database::connect(&**it, access, stop));
        let mut databases = connected.collect::<Result<Vec<_>>>()?;
        let loaders = pipeline.outlets.iter().enumerate().map(|(output, outlet)| {
            let Some(to) = outlet.tables() else { return Ok(None) };
            let router = Router::new(&mut databases[to.target], outlet, &to.pattern)?;
            Ok(Some(Loader::new(router, output, to)))
        });
        Ok(Self { pipeline, loaders: loaders.collect::<Result<_>>()?, databases })
    }

    /// `None` for a stream.
    pub fn of(&mut self, output: usize) -> Option<(&mut Database, &mut Loader<'p>)> {
        let loader = self.loaders.get_mut(output)?.as_mut()?;
        Some((&mut self.databases[loader.target], loader))
    }

    pub fn tables_of(&mut self, output: usize) -> Result<(&mut Database, &mut Loader<'p>)> {
        self.of(output).ok_or_else(|| Error::usage("the target is not a database"))
    }

    pub fn look_up(&mut self, output: usize, name: &str) -> Result<Route> {
        let (db, loader) = self.tables_of(output)?;
        loader.look_up(db, name)
    }

    /// Holds the pieces' tables, and encodes anew each piece that was encoded for another shape of
    /// one. Returns whether a table must then change before they can be written.
    pub fn refresh(&mut self, pieces: &mut [Piece]) -> Result<bool> {
        let pipeline = self.pipeline;
        for piece in pieces.iter_mut() {
            while piece.encoded.is_empty() || !self.is_current(piece)? {
                piece.encode(pipeline, &mut |output, name| self.look_up(output, name))?;
            }
        }
        Ok(pieces.iter().any(Piece::has_needs))
    }

    fn is_current(&mut self, piece: &Piece) -> Result<bool> {
        let mut is_current = true;
        for loader in self.loaders.iter_mut().flatten() {
            is_current &= loader.is_current(&mut self.databases[loader.target], piece)?;
        }
        Ok(is_current)
    }

    /// Changes tables as the pieces need. Returns what to tell the user once that is committed.
    pub fn evolve(&mut self, pieces: &[Piece]) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for output in 0..self.loaders.len() {
            let Some((db, loader)) = self.of(output) else { continue };
            for (name, needs) in loader::needs(pieces, output) {
                notes.extend(loader.evolve(db, &name, &needs)?);
            }
        }
        Ok(notes)
    }
}
