//! Made-up jobs that repeat, each in its own way.

use fastrand::Rng;

use crate::program::{MIB, Program};

pub const STEPS: usize = 8;
const LAYERS: usize = 24;
const WEIGHT: u64 = 32 * MIB;
const ACTIVATION: u64 = 64 * MIB;

/// A chain of layers, with the optimizer's state.
struct Model {
    weights: Vec<u32>,
    moments: Vec<u32>,
}

impl Model {
    fn new(program: &mut Program) -> Model {
        Model { weights: program.filled(LAYERS, WEIGHT), moments: program.filled(LAYERS, 2 * WEIGHT) }
    }

    fn evaluate(&self, program: &mut Program) {
        let mut value = program.compute("load", &[], ACTIVATION);
        for &weight in &self.weights {
            let output = program.compute("forward", &[value, weight], ACTIVATION);
            program.free(std::mem::replace(&mut value, output));
        }
        program.free(value);
    }

    /// A forward and a backward pass, with activations of `bytes` and kernels that suit `shape`.
    fn gradients(&self, program: &mut Program, bytes: u64, shape: &str) -> Vec<u32> {
        let mut saved = vec![program.compute("load", &[], bytes)];
        for &weight in &self.weights {
            let product =
                program.compute(&format!("forward{shape}"), &[saved[saved.len() - 1], weight], bytes);
            saved.push(program.compute("activate", &[product], bytes));
            program.free(product);
        }
        let (mut error, mut gradients) = (saved.pop().unwrap(), Vec::new());
        for (&weight, input) in self.weights.iter().zip(saved).rev() {
            program.launch("deactivate", &[error]);
            gradients.insert(0, program.compute(&format!("gradient{shape}"), &[error, input], WEIGHT));
            program.free(input);
            let earlier = program.compute(&format!("backward{shape}"), &[error, weight], bytes);
            program.free(std::mem::replace(&mut error, earlier));
        }
        program.free(error);
        gradients
    }

    fn update(&self, program: &mut Program, gradients: &[u32]) {
        for (layer, &gradient) in gradients.iter().enumerate() {
            program.launch("update", &[self.weights[layer], self.moments[layer], gradient]);
        }
        gradients.iter().for_each(|&gradient| program.free(gradient));
    }

    fn train(&self, program: &mut Program, bytes: u64, shape: &str) {
        let gradients = self.gradients(program, bytes, shape);
        self.update(program, &gradients);
    }
}

fn repeat<T>(build: impl FnOnce(&mut Program) -> T, mut step: impl FnMut(&mut Program, &mut T)) -> Program {
    let mut program = Program::default();
    let mut state = build(&mut program);
    for _ in 0..STEPS {
        step(&mut program, &mut state);
        program.end_step();
    }
    program
}

/// Reads the same buffers in the same order, into a small result.
pub fn scan() -> Program {
    repeat(
        |program| program.filled(96, WEIGHT),
        |program, buffers| {
            for &buffer in &*buffers {
                let sum = program.compute("sum", &[buffer], 512);
                program.free(sum);
            }
        },
    )
}

pub fn training() -> Program {
    repeat(Model::new, |program, model| model.train(program, ACTIVATION, ""))
}

/// Each step has its own size of batch, and matrix kernels that no other step has.
pub fn changing_shapes() -> Program {
    let mut rng = Rng::with_seed(1);
    repeat(Model::new, |program, model| {
        let bytes = rng.u64(ACTIVATION / 2..ACTIVATION * 3 / 2);
        model.train(program, bytes, &bytes.to_string());
    })
}

/// Each step is an epoch: some batches of training, then some of evaluation.
pub fn phases() -> Program {
    repeat(Model::new, |program, model| {
        (0..4).for_each(|_| model.train(program, ACTIVATION, ""));
        (0..3).for_each(|_| model.evaluate(program));
    })
}

/// Adds up the gradients of four batches before each update.
pub fn accumulation() -> Program {
    repeat(Model::new, |program, model| {
        let totals = model.gradients(program, ACTIVATION, "");
        for _ in 1..4 {
            for (&total, gradient) in totals.iter().zip(model.gradients(program, ACTIVATION, "")) {
                program.launch("add", &[total, gradient]);
                program.free(gradient);
            }
        }
        model.update(program, &totals);
    })
}

/// Updates make new weights and moments, so no buffer outlives a step.
pub fn functional() -> Program {
    repeat(Model::new, |program, model| {
        for (layer, gradient) in model.gradients(program, ACTIVATION, "").into_iter().enumerate() {
            let (weight, moment) = (model.weights[layer], model.moments[layer]);
            model.moments[layer] = program.compute("average", &[moment, gradient], 2 * WEIGHT);
            model.weights[layer] = program.compute("descend", &[weight, model.moments[layer]], WEIGHT);
            [weight, moment, gradient].into_iter().for_each(|buffer| program.free(buffer));
        }
    })
}

/// A few launches over a few large fields.
pub fn stencil() -> Program {
    repeat(
        |program| program.filled(12, 256 * MIB),
        |program, fields| {
            for (index, pair) in fields.chunks(2).enumerate() {
                program.launch(&format!("advance{index}"), pair);
            }
        },
    )
}

pub fn all() -> [Program; 7] {
    [scan(), training(), changing_shapes(), phases(), accumulation(), functional(), stencil()]
}
