// What the mouse, the wheel and a finger do to the timeline.

class TimelinePointer {
  constructor() {
    for (const canvas of [timeline.canvas, timeline.ruler]) {
      canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
      canvas.addEventListener("pointerdown", (event) => event.button === 0 && this.onPress(canvas, event));
      canvas.addEventListener("pointermove", (event) => this.onHover(canvas, event));
      canvas.addEventListener("pointerleave", () => ((timeline.pointed = null), showTip("")));
    }
    timeline.canvas.addEventListener("dblclick", (event) => {
      const bar = this.barAt(event);
      if (bar) go({ times: timeline.around([bar.start, bar.end]) });
    });
  }

  /** @param {MouseEvent} event */
  timeAt(event, [from, to] = timeline.times()) {
    return from + clamp((event.clientX - timeline.canvas.getBoundingClientRect().left) / timeline.box.clientWidth, 0, 1) * (to - from);
  }

  /** @param {MouseEvent} event */
  titleAt(event) {
    const y = event.offsetY + timeline.scrolled();
    const lane = timeline.laneAt(y);
    return lane && y < Math.max(lane.y, timeline.scrolled()) + LANE_TITLE ? lane : undefined;
  }

  /** @param {MouseEvent} event */
  barAt(event) {
    const [y, time, [from, to]] = [event.offsetY + timeline.scrolled(), this.timeAt(event), timeline.times()];
    const lane = timeline.laneAt(y);
    if (!lane || this.titleAt(event)) return undefined;
    const row = lane.firstRow + Math.floor((y - lane.y - LANE_TITLE) / ROW);
    /** @param {Bar} bar */
    const miss = (bar) => (Math.max(bar.start - time, time - bar.end, 0) / (to - from)) * timeline.box.clientWidth;
    /** @param {Bar} bar */
    const rank = (bar) => miss(bar) + (bar.height ? 1 : coversLane(bar) ? 0 : 0.01);
    /** @param {Bar} bar */
    const isOnRow = (bar) => row >= bar.row && (coversLane(bar) || row < bar.row + Math.max(bar.height, 1));
    const near = (timeline.loaded.bars.get(lane.track) ?? []).filter((bar) => isOnRow(bar) && miss(bar) < 3);
    return near.sort((first, second) => rank(first) - rank(second)).at(0);
  }

  /** @param {WheelEvent} event */
  onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaMode ? 30 : 1;
    const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
    if (event.shiftKey) timeline.pan(0, down || across);
    else if (Math.abs(across) > Math.abs(down)) timeline.pan(across / timeline.box.clientWidth);
    else timeline.zoom(2 ** clamp(down / (event.ctrlKey ? 60 : 160), -2, 2), event.offsetX / timeline.box.clientWidth);
    showTip("");
  }

  /** @param {HTMLCanvasElement} canvas @param {PointerEvent} event */
  onHover(canvas, event) {
    timeline.pointed = event.offsetX / timeline.box.clientWidth;
    if (event.buttons) return;
    if (canvas === timeline.canvas) {
      const bar = this.barAt(event);
      canvas.style.cursor = bar || this.titleAt(event) ? "pointer" : "grab";
      return showTip(bar ? describeBar(bar) : "", event);
    }
    const [time, [from, to], about] = [this.timeAt(event), timeline.times(), reading.head?.about];
    /** @param {[number, number, ...unknown[]]} times */
    const isNear = ([start, end]) => Math.max(start - time, time - end) < (4 * (to - from)) / timeline.box.clientWidth;
    const lines = (about?.moments ?? []).filter(isNear).slice(0, 5).map((moment) => moment[2]);
    if (about?.holes.some(isNear)) lines.push("The trace is damaged, so events may be missing here.");
    showTip(lines.join("\n") || (source.isSaved ? "Drag to zoom" : "Drag to select a span"), event);
  }

  /** @param {HTMLCanvasElement} canvas @param {PointerEvent} press */
  onPress(canvas, press) {
    const [onRuler, pressed] = [canvas === timeline.ruler, this.timeAt(press)];
    const [onMap, selects] = [onRuler && press.offsetY < 11, onRuler || press.shiftKey];
    let [latest, hasMoved] = [press, false];
    /** @param {PointerEvent} event */
    const center = (event) => {
      const [from, to] = timeline.times();
      go({ times: timeline.fitted(this.timeAt(event, timeline.whole()) - (to - from) / 2, to - from) }, "move");
    };
    canvas.setPointerCapture(press.pointerId);
    canvas.onpointermove = (event) => {
      hasMoved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 3;
      if (!hasMoved) return;
      showTip("");
      if (onMap) center(event);
      else if (selects) timeline.dragged = [Math.min(pressed, this.timeAt(event)), Math.max(pressed, this.timeAt(event))];
      else timeline.pan((latest.clientX - event.clientX) / timeline.box.clientWidth, latest.clientY - event.clientY);
      latest = event;
      timeline.drawSoon();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      const dragged = timeline.dragged;
      timeline.dragged = canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
      if (dragged) timeline.select(dragged);
      else if (hasMoved || event.type !== "pointerup") return;
      else if (onMap) center(event);
      else if (onRuler) go({ span: null, root: null, step: null });
      else this.onClick(event);
    };
  }

  /** @param {PointerEvent} event */
  onClick(event) {
    const [bar, title] = [this.barAt(event), this.titleAt(event)];
    if (title) timeline.toggle(title);
    else if (bar && isCall(bar)) timeline.choose(bar);
    else if (bar?.height && !source.isSaved) timeline.zoom(1 / 10);
    else go({ call: null, step: null, pane: "function" });
  }
}
