// Draws the charts from the data that charts.py packed, and keeps one cursor and one time range for them all.
const BINS = 700
const ROUTE_POINTS = 3000
const LEAST_SPAN_S = 0.05
const LEAST_DRAG_PX = 6
const BOUND = "3 sigma"
const BOUND_ROOM = 1.5  // times the largest error in view: a wider band is cut off, so that the error stays legible
const byId = (id) => document.getElementById(id)
const {duration, times, charts, route, status} = JSON.parse(byId("data").textContent)
let time = {start: 0, end: duration}
let cursor = null
let pinned = false

function unpacked(base64, Type = Float32Array) {
  const text = atob(base64), bytes = new Uint8Array(text.length)
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i)
  return new Type(bytes.buffer)
}

for (const name in times) times[name] = unpacked(times[name], Float64Array)
for (const curve of charts.flatMap((chart) => chart.curves)) curve.values = unpacked(curve.values)
for (const name in route.columns) route.columns[name] = unpacked(route.columns[name])
Object.assign(status, {t: unpacked(status.t, Float64Array), kinds: unpacked(status.kinds)})

// The index of the last value that is at most `value`, or 0.
function indexAt(sorted, value) {
  let low = 0, high = sorted.length - 1
  while (low < high) {
    const middle = (low + high + 1) >> 1
    if (sorted[middle] <= value) low = middle
    else high = middle - 1
  }
  return low
}

function nearest(t, value) {
  const i = indexAt(t, value)
  return t[i + 1] - value < value - t[i] ? i + 1 : i
}

const inView = (t) => [indexAt(t, time.start), Math.min(indexAt(t, time.end) + 2, t.length)]

// The points in view. If they are many, each bin's least and greatest, so that no spike is lost. For an area it is the
// bin's mean, since nearly every step has an instant of slip, and the greatest would fill the lane.
function thinned(t, values, isArea) {
  const [first, last] = inView(t)
  if (last - first <= 3 * BINS) return [Array.from(t.subarray(first, last)), Array.from(values.subarray(first, last))]
  const width = (time.end - time.start) / BINS, x = [], y = []
  for (let bin = 1, i = first; bin <= BINS; bin++) {
    let low = NaN, high = NaN, sum = 0, count = 0
    for (; i < last && t[i] <= time.start + bin * width; i++) {
      if (Number.isNaN(values[i])) continue
      if (!(values[i] >= low)) low = values[i]
      if (!(values[i] <= high)) high = values[i]
      sum += values[i]
      count++
    }
    x.push(time.start + (bin - 1) * width, time.start + (bin - 0.01) * width)
    y.push(isArea ? sum / count : low, isArea ? sum / count : high)
  }
  return [x, y]
}

function drawChart({key, base, curves, figure, lanes}) {
  if (!figure) return
  const data = {}
  let low = Infinity, high = -Infinity, bound = -Infinity
  for (const [k, {name, values: whole, hidden, floor}] of curves.entries()) {
    const [t, values] = thinned(times[base], whole, floor !== null)
    // An area has no height where it is unknown. A foot that is down has some, even with no slip.
    const height = (value) => (key == "feet" ? 0.15 + 0.7 * value : lanes ? 0.9 * value : value) || 0
    data.t = t
    data[name] = floor === null ? values : values.map((value) => floor + height(value))
    figure.renderers[k].visible = !hidden
    const shown = hidden ? [] : data[name].filter(Number.isFinite)
    low = Math.min(low, hidden ? Infinity : floor ?? Infinity, ...shown)
    if (name == BOUND) bound = Math.max(...shown)
    else high = Math.max(high, ...shown)
  }
  high = high > 0 ? Math.max(high, Math.min(bound, BOUND_ROOM * high)) : Math.max(high, bound)
  figure.renderers[0].data_source.data = data
  figure.x_range.setv(time)
  if (lanes || low > high) return
  const margin = Math.max(0.06 * (high - low), 1e-3 * Math.abs(high), 1e-4)
  figure.y_range.setv({start: low - margin, end: high + margin})
}

const routeColumns = (pick) => Object.fromEntries(Object.entries(route.columns).map(([name, all]) => [name, pick(all)]))

function drawRoute() {
  if (!route.figure) return
  const [first, last] = inView(times[route.base]), step = Math.ceil((last - first) / ROUTE_POINTS)
  const isGap = (i) => Number.isNaN(route.columns["/odom x"][i])
  const kept = (values) => values.slice(first, last).filter((_, i) => i % step == 0 || isGap(first + i))
  route.figure.renderers[0].data_source.data = routeColumns(kept)
  // Each path has a line, and after all the lines a mark for the cursor.
  route.figure.renderers.forEach((renderer, k) => (renderer.visible = !route.curves[k % route.curves.length].hidden))
}

function drawLane(lane) {
  const canvas = lane.querySelector("canvas"), context = canvas.getContext("2d"), kinds = JSON.parse(lane.dataset.kinds)
  const {t, kinds: kind} = status, [first, last] = inView(t)
  canvas.width = canvas.clientWidth
  context.fillStyle = getComputedStyle(canvas).color
  const x = (at) => Math.min(Math.max((at - time.start) / (time.end - time.start), -1), 2) * canvas.width
  for (let i = first; i < last; i++) {
    if (kinds.includes(kind[i])) context.fillRect(x(t[i]), 0, Math.max(x(t[i + 1] ?? duration) - x(t[i]), 1), canvas.height)
  }
}

const percent = (at) => `${(100 * (at - time.start)) / (time.end - time.start)}%`

function valueText({key, unit}, value) {
  if (Number.isNaN(value)) return key == "feet" ? "up" : "–"
  const decimals = unit == "rad/s" ? 4 : ["m", "m/s", "m/s²"].includes(unit) ? 3 : 2
  return `${value.toFixed(decimals)} ${unit}`.trim()
}

function showCursor(at) {
  cursor = at
  const shown = at !== null && at >= time.start && at <= time.end
  const text = shown ? status.texts[status.kinds[indexAt(status.t, at)]] : ""
  const known = shown && text != "no estimate"
  byId("cursor-time").textContent = shown ? `${at.toFixed(2)} s${pinned ? ", pinned" : ""}` : ""
  byId("cursor-status").textContent = text || "Point at a chart to read its values. A click or a tap pins them."
  for (const line of document.querySelectorAll(".cursor")) {
    line.hidden = !shown
    line.style.left = percent(at)
  }
  for (const chart of charts) {
    const i = nearest(times[chart.base], at), labels = byId(chart.key).querySelectorAll(".key b")
    chart.curves.forEach(({values}, k) => {
      labels[k].textContent = known ? valueText(chart, values[i]) : shown ? "–" : ""
    })
  }
  const i = nearest(times[route.base], at)
  if (route.figure) route.figure.renderers.at(-1).data_source.data = routeColumns((all) => (known ? [all[i]] : []))
}

function show(middle, span) {
  span = Math.min(Math.max(span, LEAST_SPAN_S), duration)
  const start = Math.min(Math.max(middle - span / 2, 0), duration - span)
  time = {start, end: start + span}
  charts.forEach(drawChart)
  drawRoute()
  document.querySelectorAll(".lane").forEach(drawLane)
  showCursor(cursor)
  byId("shown").textContent = `${time.start.toFixed(2)} to ${time.end.toFixed(2)} s`
}

function pin(at) {
  pinned = at !== null
  showCursor(at)
}

// A finger moves the pin, and leaves vertical swipes to the page. A mouse also zooms to what it drags across.
for (const plot of document.querySelectorAll(".plot")) {
  plot.insertAdjacentHTML("beforeend", '<div class="frame"><div class="cursor" hidden></div><div class="drag"></div></div>')
  const frame = plot.lastElementChild, drag = frame.lastElementChild
  let from = null
  const timeOf = ({clientX}) => {
    const {left, width} = frame.getBoundingClientRect()
    return time.start + Math.min(Math.max((clientX - left) / width, 0), 1) * (time.end - time.start)
  }
  frame.onpointerdown = (event) => {
    if (event.pointerType == "touch") return pin(timeOf(event))
    if (event.button) return
    from = event
    frame.setPointerCapture(event.pointerId)
  }
  frame.onpointermove = (event) => {
    if (!pinned || event.pointerType == "touch") showCursor(timeOf(event))
    if (!from) return
    const [start, stop] = [timeOf(from), timeOf(event)].sort((a, b) => a - b)
    drag.style.cssText = `left: ${percent(start)}; width: ${percent(time.start + stop - start)}`
  }
  frame.onpointerleave = () => pinned || showCursor(null)
  frame.onpointerup = frame.onpointercancel = (event) => {
    const at = timeOf(event), near = (LEAST_DRAG_PX / frame.clientWidth) * (time.end - time.start)
    if (from && event.type == "pointerup") {
      const first = timeOf(from), isDrag = Math.abs(at - first) > near
      pin(isDrag || (pinned && Math.abs(at - cursor) < near) ? null : at)
      if (isDrag) show((first + at) / 2, Math.abs(first - at))
    }
    from = null
    drag.style.cssText = ""
  }
  frame.ondblclick = () => show(0, duration)
}
addEventListener("keydown", ({key}) => key == "Escape" && pin(null))

const draw = (chart) => (chart == route ? drawRoute() : drawChart(chart))

for (const chart of [route, ...charts]) {
  byId(chart.key).querySelectorAll(".key").forEach((button, k) => {
    const curve = chart.curves[k]
    button.ariaPressed = true
    button.onclick = () => {
      curve.hidden = !curve.hidden
      button.ariaPressed = !curve.hidden
      draw(chart)
    }
  })
}

for (const button of document.querySelectorAll("nav button")) {
  const {move = 0, scale = 1} = button.dataset
  button.onclick = () => {
    const span = time.end - time.start, onPin = pinned && !move && cursor > time.start && cursor < time.end
    show(onPin ? cursor : time.start + span * (0.5 + Number(move)), span * scale)
  }
}

for (const button of document.querySelectorAll("#findings button")) {
  const start = Number(button.dataset.start), stop = Number(button.dataset.stop)
  button.onclick = () => {
    pin(start)
    show((start + stop) / 2, 1.2 * (stop - start) + 4)
    ;(byId(button.dataset.chart) ?? byId("charts")).scrollIntoView({block: "center"})
  }
}

addEventListener("resize", () => document.querySelectorAll(".lane").forEach(drawLane))
show(0, duration)

// One at a time and from the top, so that the page can be read and used while the rest are drawn.
for (const chart of [route, ...charts]) {
  await Bokeh.embed.embed_item(chart.item, `${chart.key}-figure`)
  chart.figure = Bokeh.documents.at(-1).roots()[0]
  draw(chart)
  await new Promise((resolve) => setTimeout(resolve))
}
byId("charts").classList.add("drawn")
