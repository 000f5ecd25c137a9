//! The lower tiles of a symmetric matrix, and the check of its factor.

use std::ops::Index;

use vramp::{Data, Result, Tasks};

use crate::kernels::{Kernels, Product};

pub struct Matrix {
    /// The number of tiles along an edge.
    pub count: usize,
    /// What `potrf` found wrong with each tile on the diagonal.
    pub bad_minors: Data<i32>,
    side: usize,
    tiles: Vec<Data<f64>>,
    kernels: &'static dyn Kernels,
    /// A random vector, and its product with the matrix as it was made.
    x: Data<f64>,
    ax: Data<f64>,
}

impl Index<(usize, usize)> for Matrix {
    type Output = Data<f64>;

    fn index(&self, (i, j): (usize, usize)) -> &Data<f64> {
        assert!(j <= i, "only the lower tiles are stored");
        &self.tiles[i * (i + 1) / 2 + j]
    }
}

impl Matrix {
    /// Submits the tasks that make it.
    pub fn generate(
        tasks: &Tasks,
        kernels: &'static dyn Kernels,
        n: usize,
        side: usize,
        is_temporary: bool,
    ) -> Result<Matrix> {
        let (count, mut random) = (n / side, fastrand::Rng::with_seed(1));
        let names = (0..count).flat_map(|i| (0..=i).map(move |j| format!("tile ({i}, {j})")));
        let tile = |name: String| match is_temporary {
            true => tasks.temporary(&name, side * side),
            false => tasks.register(&name, vec![0.0; side * side]),
        };
        let a = Matrix {
            count,
            bad_minors: tasks.register("bad minors", vec![0; count])?,
            side,
            tiles: names.map(tile).collect::<Result<_>>()?,
            kernels,
            x: tasks.register("x", (0..n).map(|_| 2.0 * random.f64() - 1.0).collect())?,
            ax: tasks.register("A x", vec![0.0; n])?,
        };
        for (i, j) in a.places() {
            let generate = tasks.task("generate");
            generate.run(a[(i, j)].write(), move |frame, tile| {
                kernels.generate(frame, tile, i * side, j * side, n)
            })?;
            a.multiply(tasks, (i, j), 0, false, &a.x, &a.ax)?;
            a.multiply(tasks, (i, j), 1, true, &a.x, &a.ax)?;
        }
        Ok(a)
    }

    /// |A x - L (L^T x)| / |A x|, once the tiles hold L. Every entry counts in it.
    pub fn residual(&self, tasks: &Tasks) -> Result<f64> {
        let zeros = |name| tasks.register(name, vec![0.0; self.x.len()]);
        let (ltx, lltx) = (zeros("L^T x")?, zeros("L L^T x")?);
        self.places().try_for_each(|place| self.multiply(tasks, place, 0, true, &self.x, &ltx))?;
        self.places().try_for_each(|place| self.multiply(tasks, place, 0, false, &ltx, &lltx))?;
        tasks.wait()?;
        let (want, got) = (self.ax.to_vec()?, lltx.into_vec()?);
        let error: f64 = want.iter().zip(got).map(|(want, got)| (want - got).powi(2)).sum();
        Ok((error / want.iter().map(|want| want * want).sum::<f64>()).sqrt())
    }

    /// All the tiles, ending with the first column.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.count).flat_map(|j| (j..self.count).map(move |i| (i, j))).rev()
    }

    /// Adds a tile's part of a product to `y`. On the diagonal, it starts `below` rows under it.
    fn multiply(
        &self,
        tasks: &Tasks,
        (i, j): (usize, usize),
        below: i32,
        is_transposed: bool,
        x: &Data<f64>,
        y: &Data<f64>,
    ) -> Result<()> {
        let below = if i == j { below } else { -(self.side as i32) };
        let [from, to] = if is_transposed { [i, j] } else { [j, i] }.map(|tile| tile * self.side);
        let (kernels, product) = (self.kernels, Product { below, is_transposed, from, to });
        let data = (self[(i, j)].read(), x.read(), y.read_write());
        tasks
            .task("multiply")
            .run(data, move |frame, (tile, x, y)| kernels.multiply(frame, tile, product, x, y))
    }
}
