// Runs once the charts stand. Bokeh supplies `time`, their shared range, and `sources`, pairs of a whole and its view.
const BINS = 700
const duration = time.end

// Each bin's least and greatest value, so that no spike is lost however far out the reader zooms.
function envelope(values, first, last, size) {
  if (size <= 2) return values.slice(first, last)
  const out = []
  for (let start = first; start < last; start += size) {
    let low = NaN, high = NaN
    for (let i = start; i < Math.min(start + size, last); i++) {
      if (Number.isNaN(values[i])) continue
      if (!(values[i] >= low)) low = values[i]
      if (!(values[i] <= high)) high = values[i]
    }
    out.push(low, high)
  }
  return out
}

function redraw() {
  for (const [whole, view] of sources) {
    const t = whole.data.t
    const first = Math.max(t.findLastIndex((value) => value <= time.start), 0)
    const last = Math.min(t.findLastIndex((value) => value < time.end) + 2, t.length)
    const size = Math.ceil((last - first) / BINS)
    view.data = Object.fromEntries(
      Object.entries(whole.data).map(([name, values]) => [name, envelope(values, first, last, size)])
    )
  }
  document.getElementById("shown").textContent = `${time.start.toFixed(2)} to ${time.end.toFixed(2)} s`
}

let pending = false
time.change.connect(() => {
  if (!pending) requestAnimationFrame(() => { pending = false; redraw() })
  pending = true
})

function show(middle, span) {
  span = Math.min(Math.max(span, time.min_interval), duration)
  const start = Math.min(Math.max(middle - span / 2, 0), duration - span)
  time.setv({start, end: start + span})
}

for (const button of document.querySelectorAll("button")) {
  const {at, move = 0, scale = 1} = button.dataset
  button.onclick = () => {
    const span = time.end - time.start
    if (!at) return show(time.start + span * (0.5 + Number(move)), span * scale)
    show(Number(at), 6)
    document.getElementById("history").scrollIntoView()
  }
}
redraw()
