//! Walks the parsed line. Every branch is read, whether or not it would be taken.

use brush_parser::ast::{
    self, AndOr, AndOrList, Assignment, AssignmentName, AssignmentValue, BinaryPredicate,
    CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, ExtendedTestExpr, Pipeline,
    Program, SeparatorOperator, SimpleCommand, UnaryPredicate,
};

use super::directories::{After, Directories};
use super::word::{Shape, Word};
use super::wrappers::opens_its_input;
use super::{Known, Shell, unknown, variables};

impl Shell<'_> {
    pub(super) fn program(&mut self, program: &Program, at: &Directories) -> Known<()> {
        let mut lists = program.complete_commands.iter();
        self.nested(|shell| {
            lists.try_fold(at.clone(), |at, it| Ok(shell.list(it, &at)?.either()))
        })?;
        Ok(())
    }

    pub(super) fn list(&mut self, list: &CompoundList, at: &Directories) -> Known<After> {
        list.0.iter().try_fold(at.unchanged(), |before, item| {
            let at = before.either();
            let after = self.and_or(&item.0, &at)?;
            Ok(if matches!(item.1, SeparatorOperator::Async) { at.unchanged() } else { after })
        })
    }

    fn and_or(&mut self, list: &AndOrList, at: &Directories) -> Known<After> {
        let first = self.pipeline(&list.first, at)?;
        list.additional.iter().try_fold(first, |After { success, failure }, next| {
            Ok(match next {
                AndOr::And(pipeline) => {
                    let after = self.pipeline(pipeline, &success)?;
                    After { failure: after.failure.or(failure), ..after }
                }
                AndOr::Or(pipeline) => {
                    let after = self.pipeline(pipeline, &failure)?;
                    After { success: after.success.or(success), ..after }
                }
            })
        })
    }

    fn pipeline(&mut self, pipeline: &Pipeline, at: &Directories) -> Known<After> {
        let mut last = at.unchanged();
        let (was_piped, fed_reader) = (self.is_piped, self.feeds_reader);
        for (index, command) in pipeline.seq.iter().enumerate() {
            // Any other filter may leave the denied names out.
            let mut later = pipeline.seq[index + 1..].iter().map(spelled);
            let next = later.find(|words| words.first().is_none_or(|it| it.start != "sort"));
            self.feeds_reader = next.is_some_and(|words| opens_its_input(&words));
            last = self.command(command, at)?;
            self.is_piped = true;
        }
        (self.is_piped, self.feeds_reader) = (was_piped, fed_reader);
        // Shells differ on whether the last command of a pipeline has a process of its own.
        let plain = pipeline.seq.len() == 1 && !pipeline.bang;
        Ok(if plain { last } else { last.either().or(at.clone()).unchanged() })
    }

    fn command(&mut self, command: &ast::Command, at: &Directories) -> Known<After> {
        self.spend(64)?;
        let (after, redirects) = match command {
            ast::Command::Simple(simple) => return self.simple(simple, at),
            ast::Command::Compound(compound, redirects) => {
                (self.nested(|shell| shell.compound(compound, at))?, redirects)
            }
            ast::Command::ExtendedTest(test, redirects) => {
                let known = self.condition(&test.expr, at);
                self.tolerate(known)?;
                (at.clone(), redirects)
            }
            ast::Command::Function(function) if self.needs.is_lenient => {
                self.apart(|shell| shell.compound(&function.body.0, at))?;
                self.functions.push(function.fname.value.clone());
                (at.clone(), &function.body.1)
            }
            ast::Command::Function(_) => {
                return Err(unknown(
                    "a function changes what its name runs; write the commands out",
                ));
            }
        };
        redirects.iter().flat_map(|list| &list.0).try_for_each(|it| self.redirect(it, at))?;
        // A redirection that fails skips the whole command.
        Ok(if redirects.is_some() { after.or(at.clone()) } else { after }.unchanged())
    }

    fn compound(&mut self, command: &CompoundCommand, at: &Directories) -> Known<Directories> {
        match command {
            CompoundCommand::BraceGroup(group) => Ok(self.list(&group.list, at)?.either()),
            CompoundCommand::Subshell(group) => {
                self.apart(|shell| shell.list(&group.list, at)).map(|()| at.clone())
            }
            CompoundCommand::Arithmetic(it) => {
                self.arithmetic(&it.expr.value, at).map(|()| at.clone())
            }
            CompoundCommand::IfClause(it) => {
                let first = [(Some(&it.condition), &it.then)].into_iter();
                let others = it.elses.iter().flatten().map(|it| (it.condition.as_ref(), &it.body));
                let (mut undecided, mut done) = (at.clone(), Directories::NOWHERE);
                for (condition, body) in first.chain(others) {
                    let tested = condition.map(|list| self.list(list, &undecided)).transpose()?;
                    let tested = tested.unwrap_or_else(|| undecided.unchanged());
                    done = done.or(self.list(body, &tested.success)?.either());
                    undecided = tested.failure;
                }
                Ok(done.or(undecided))
            }
            CompoundCommand::CaseClause(it) => {
                self.word(&it.value.value, at)?;
                it.cases.iter().try_fold(at.clone(), |at, case| {
                    case.patterns.iter().try_for_each(|it| self.word(&it.value, &at).map(drop))?;
                    let after = case.cmd.as_ref().map(|list| self.list(list, &at)).transpose()?;
                    Ok(after.map_or(Directories::NOWHERE, After::either).or(at))
                })
            }
            CompoundCommand::ForClause(it) => {
                let mut numbers = it.values.is_some();
                for value in it.values.iter().flatten() {
                    let word = self.word(&value.value, at)?;
                    self.mention(&word, at)?;
                    numbers &= variables::is_number(&value.value);
                }
                self.variables.assign(&it.variable_name, numbers)?;
                self.repeated(&[&it.body.list], at)
            }
            CompoundCommand::ArithmeticForClause(it) => {
                let mut parts = [&it.initializer, &it.condition, &it.updater].into_iter().flatten();
                parts.try_for_each(|part| self.variables.calculate(&part.value))?;
                self.repeated(&[&it.body.list], at)
            }
            CompoundCommand::WhileClause(it) | CompoundCommand::UntilClause(it) => {
                self.repeated(&[&it.0, &it.1.list], at)
            }
            CompoundCommand::Coprocess(it) if self.needs.is_lenient => {
                self.apart(|shell| shell.command(&it.body, at)).map(|()| at.clone())
            }
            CompoundCommand::Coprocess(_) => Err(unknown("`coproc` is not followed")),
        }
    }

    /// A loop that changes directory may be anywhere the second time round.
    fn repeated(&mut self, lists: &[&CompoundList], at: &Directories) -> Known<Directories> {
        let moves = self.moves;
        lists.iter().try_fold(at.clone(), |at, list| Ok(self.list(list, &at)?.either()))?;
        if self.moves == moves {
            return Ok(at.clone());
        }
        lists.iter().try_for_each(|list| self.list(list, &Directories::Anywhere).map(drop))?;
        Ok(Directories::Anywhere)
    }

    /// Reads commands whose `cd` cannot move the shell around them.
    pub(super) fn apart<T>(&mut self, read: impl FnOnce(&mut Self) -> Known<T>) -> Known<()> {
        let moves = self.moves;
        self.nested(read)?;
        self.moves = moves;
        Ok(())
    }

    fn simple(&mut self, command: &SimpleCommand, at: &Directories) -> Known<After> {
        let name = command.word_or_name.as_ref().map(|name| name.value.as_str());
        if name == Some("time") && !self.needs.is_lenient {
            return Err(unknown("`time` is followed only at the start of a pipeline"));
        }
        let mut words = Vec::from_iter(name.map(|name| self.word(name, at)).transpose()?);
        let before = command.prefix.iter().flat_map(|items| &items.0).map(|item| (item, true));
        let after = command.suffix.iter().flat_map(|items| &items.0).map(|item| (item, false));
        let mut redirected = false;
        for (item, is_prefix) in before.chain(after) {
            match item {
                Item::IoRedirect(redirect) => {
                    redirected = true;
                    self.redirect(redirect, at)?;
                }
                // `IFS= read` splits one line of input, and nothing else.
                Item::AssignmentWord(_, word)
                    if is_prefix && name == Some("read") && word.value.starts_with("IFS=") =>
                {
                    self.word(&word.value, at)?;
                }
                Item::AssignmentWord(assignment, _) if is_prefix || name == Some("export") => {
                    let known = self.assignment(assignment, at);
                    self.tolerate(known)?;
                }
                Item::Word(_) | Item::ProcessSubstitution(..) if is_prefix => {
                    return Err(unknown("the command's name is not written out"));
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    words.push(self.word(&word.value, at)?);
                }
                Item::ProcessSubstitution(_, inner) => {
                    self.apart(|shell| shell.list(&inner.list, at))?;
                    words.push(Word::unknown("<(…)"));
                }
            }
        }
        let after = self.run(&words, at)?;
        self.shell_input(command, &words, at)?;
        Ok(if redirected {
            After { failure: after.failure.or(at.clone()), ..after }
        } else {
            after
        })
    }

    fn assignment(&mut self, assignment: &Assignment, at: &Directories) -> Known<()> {
        let name = match &assignment.name {
            AssignmentName::VariableName(name) => name,
            AssignmentName::ArrayElementName(name, index) => {
                self.variables.calculate(index).map(|()| name)?
            }
        };
        match &assignment.value {
            AssignmentValue::Scalar(value) => {
                self.word(&value.value, at)?;
                self.variables.assign(name, variables::is_number(&value.value))
            }
            AssignmentValue::Array(elements) => {
                for (index, value) in elements {
                    if index.is_some() || value.value.starts_with('[') {
                        return Err(unknown("an array with indexes is not followed"));
                    }
                    self.word(&value.value, at)?;
                }
                self.variables.assign(name, false)
            }
        }
    }

    /// What is between `[[` and `]]`.
    fn condition(&mut self, condition: &ExtendedTestExpr, at: &Directories) -> Known<()> {
        use BinaryPredicate as Binary;
        use UnaryPredicate::{ShellVariableIsSetAndAssigned, ShellVariableIsSetAndNameRef};
        match condition {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.condition(left, at).and_then(|()| self.condition(right, at))
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.condition(inner, at)
            }
            ExtendedTestExpr::UnaryTest(
                ShellVariableIsSetAndAssigned | ShellVariableIsSetAndNameRef,
                name,
            ) => variables::plain_name(&name.value),
            ExtendedTestExpr::UnaryTest(_, operand) => self.word(&operand.value, at).map(drop),
            ExtendedTestExpr::BinaryTest(
                Binary::ArithmeticEqualTo
                | Binary::ArithmeticNotEqualTo
                | Binary::ArithmeticLessThan
                | Binary::ArithmeticLessThanOrEqualTo
                | Binary::ArithmeticGreaterThan
                | Binary::ArithmeticGreaterThanOrEqualTo,
                left,
                right,
            ) => [left, right]
                .iter()
                .try_for_each(|it| self.variables.calculate(it.value.trim_matches('"'))),
            ExtendedTestExpr::BinaryTest(_, left, right) => {
                [left, right].iter().try_for_each(|it| self.word(&it.value, at).map(drop))
            }
        }
    }
}

/// The words of a simple command, each taken as it is written.
fn spelled(command: &ast::Command) -> Vec<Word> {
    let ast::Command::Simple(simple) = command else { return Vec::new() };
    let items = simple.suffix.iter().flat_map(|items| &items.0);
    let arguments =
        items.filter_map(|item| if let Item::Word(word) = item { Some(word) } else { None });
    let exact = |raw: &str| Word { start: raw.into(), shape: Shape::Exact, ..Word::unknown(raw) };
    simple.word_or_name.iter().chain(arguments).map(|word| exact(&word.value)).collect()
}
