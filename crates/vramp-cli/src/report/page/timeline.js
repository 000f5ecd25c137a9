// One memory's bytes at each moment, worked out from the blocks that the page lists.

const COLORED_OWNERS = 6;

class Timeline {
  constructor(data) {
    Object.assign(this, data);
    this.blocks = Float64Array.from(data.blocks);
    this.live = this.sum(() => true);
    this.peak = highest(this.live, 0, this.moments - 1);
    this.colored = this.alive(this.peak).slice(0, COLORED_OWNERS).map(({ owner }) => owner);
    // Single precision is enough to draw with.
    this.layers = this.colored.map((colored) => Float32Array.from(this.sum((owner) => owner === colored)));
    this.held = data.held.length ? new Float64Array(this.moments) : null;
    data.held.forEach(([moment, bytes], index) => this.held.fill(bytes, moment, data.held[index + 1]?.[0]));
    this.times = accumulate(Float64Array.from(data.micros));
  }

  // The live bytes at each moment, of the owners that count.
  sum(counts) {
    const { blocks, moments } = this, changes = new Float64Array(moments + 1);
    for (let at = 0; at < blocks.length; at += 4) {
      if (!counts(blocks[at])) continue;
      changes[blocks[at + 2]] += blocks[at + 1];
      changes[blocks[at + 2] + blocks[at + 3]] -= blocks[at + 1];
    }
    return accumulate(changes).subarray(0, moments);
  }

  // The owners with live bytes at a moment, the largest first.
  alive(moment) {
    const { blocks } = this, sums = new Float64Array(this.owners.length), found = [];
    for (let at = 0; at < blocks.length; at += 4) {
      if (blocks[at + 2] <= moment && moment < blocks[at + 2] + blocks[at + 3]) sums[blocks[at]] += blocks[at + 1];
    }
    sums.forEach((bytes, owner) => bytes && found.push({ owner, bytes }));
    return found.sort((a, b) => b.bytes - a.bytes);
  }

  // The last moment that has begun at a time, in microseconds.
  momentAt(time) {
    let [low, high] = [0, this.moments - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.times[middle] <= time) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}

function accumulate(values) {
  for (let at = 1; at < values.length; at++) values[at] += values[at - 1];
  return values;
}

// The first moment with the most bytes, from `first` to `last` inclusive.
function highest(bytes, first, last) {
  let best = first;
  for (let moment = first + 1; moment <= last; moment++) if (bytes[moment] > bytes[best]) best = moment;
  return best;
}

