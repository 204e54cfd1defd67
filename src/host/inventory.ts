/** The CPU's maker, model and clock. It runs other programs to find out, so it is for reports and not for the loop. */
export async function describeCpu(): Promise<string> {
  const { cpu } = await import("systeminformation/cpu");
  const { manufacturer, brand, speed } = await cpu();
  const model = `${manufacturer} ${brand}`.trim() || "an unknown model";
  return speed > 0 ? `${model} at ${speed} GHz` : model;
}
