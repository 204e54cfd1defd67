import fc from "fast-check";
import { expect, test } from "vitest";
import { figure, formatReport, paragraph, table } from "../../src/report/html.js";
import { barPlot, linePlot, scatterPlot } from "../../src/report/plot.js";
import { placeLabels, thinned } from "../../src/report/plot-layout.js";
import { fitScale } from "../../src/report/plot-scale.js";

const axes = { x: { title: "Time (s)" }, y: { title: "Rate (1/s)" } };
const pointsOf = (ys: number[]) => ys.map((y, x) => ({ x, y }));
const dataOf = (svg: string) => /<g clip-path.*<\/g>/s.exec(svg)![0];

test.each([
  [{}, [3, 97], "0 20 40 60 80 100"],
  [{}, [1, 3], "1 2 3"],
  [{}, [-0.1, 0.3], "−0.1 0 0.1 0.2 0.3"],
  [{ percent: true, max: 1 }, [0.72], "70% 75% 80% 85% 90% 95% 100%"],
  [{ log: true }, [0, 3, 40], "2 5 10 20 50"],
  [{ log: true }, [1000, 1e6], "1,000 10,000 100,000 1,000,000"],
  [{ log: true }, [2e-6, 0.009], "1e−6 1e−5 1e−4 1e−3 1e−2"],
])("chooses round ticks for %j over %j", (axis, values, labels) => {
  const { ticks } = fitScale({ title: "", ...axis }, values);
  expect(ticks.map((tick) => tick.label).join(" ")).toBe(labels);
});

test("draws any numbers without a broken coordinate", () => {
  const value = fc.oneof(fc.double(), fc.integer({ min: -2, max: 2 }));
  const points = fc.array(fc.record({ x: value, y: value, low: value, high: value }), { maxLength: 5 });
  const axis = fc.record(
    { title: fc.constant(""), log: fc.boolean(), min: value, max: value },
    { requiredKeys: ["title"] },
  );
  fc.assert(
    fc.property(fc.array(points, { maxLength: 3 }), axis, axis, (lists, x, y) => {
      const series = lists.map((list) => ({ name: "a", points: list, bars: list }));
      for (const plot of [linePlot, scatterPlot, barPlot]) {
        expect(plot({ x, y, series, categories: ["a", "b"] })).not.toMatch(/NaN|Infinity|undefined/);
      }
    }),
  );
});

test("breaks a line at a missing value, and says when there is no data", () => {
  const svg = linePlot({ ...axes, series: [{ name: "a", step: true, points: pointsOf([1, 2, Number.NaN, 3, 4]) }] });
  expect(dataOf(svg).match(/<path/g)).toHaveLength(2);
  for (const plot of [linePlot, scatterPlot]) {
    expect(plot({ ...axes, series: [{ name: "a", points: [] }] })).toContain("No data");
  }
});

test("makes bars as tall as their values", () => {
  const heights = (svg: string) =>
    [...dataOf(svg).matchAll(/d="M[\d.]+ ([\d.]+)[^"]* ([\d.]+)Z"/g)].map(
      ([, top, bottom]) => Number(bottom) - Number(top),
    );
  const series = [1, 3].map((y) => ({ name: "", bars: [{ y }] }));
  const [short, tall] = heights(barPlot({ ...axes, categories: ["a"], series }));
  expect(tall / short).toBeCloseTo(3, 1);
});

test("thins a long series without losing its peak", () => {
  const kept = thinned(Array.from({ length: 10_000 }, (_, at) => [at / 100, at === 5432 ? 9 : at % 2] as const));
  expect(kept.length).toBeLessThanOrEqual(400);
  expect(kept).toContainEqual([54.32, 9]);
});

test("drops the labels that have no room", () => {
  const crowd = Array.from({ length: 9 }, () => ({ at: [5, 50] as const, text: "label" }));
  const placed = placeLabels(crowd, { left: 0, top: 0, right: 100, bottom: 100 });
  expect(placed.filter((label) => label !== "")).toHaveLength(2);
});

test("a report keeps text as text, and each figure can be saved as it was drawn", () => {
  const text = '<script id="x">&\0\ud800';
  const series = [{ name: text, bars: [{ y: 1 }], points: [{ x: 1, y: 1, label: text }] }];
  const plot = { title: text, x: { title: text }, y: { title: text }, references: [{ y: 1, label: text }], series };
  const svgs = [scatterPlot(plot), barPlot({ ...plot, categories: [text] })];
  const blocks = [
    paragraph(text),
    table([{ title: text, value: () => text }], [1], text),
    ...svgs.map((svg) => figure(svg, text)),
  ];
  const html = formatReport({
    title: text,
    notes: [text],
    settings: [[text, text]],
    sections: [{ title: text, blocks }],
  });

  expect(html).not.toMatch(/<script|&\\|\p{Cs}/u);
  expect(html).toContain("<h1>&lt;script id=&quot;x&quot;&gt;&amp;\\x00\ufffd</h1>");
  const saved = [...html.matchAll(/base64,([^"]+)"/g)].map(([, data]) => Buffer.from(data, "base64").toString());
  expect(saved).toEqual(svgs);
  const ids = [...html.matchAll(/ id="([^"]+)"/g)].map(([, id]) => id);
  expect(new Set(ids).size).toBe(ids.length);
  for (const [, id] of html.matchAll(/url\(#([^)]+)\)/g)) expect(ids).toContain(id);
});
