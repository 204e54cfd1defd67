import type { ComponentChildren, VNode } from "preact";
import { changeQuery } from "../data/address.js";

export interface Column<Row> {
  title: string;
  /** Words are set left and sort from A. Figures are set right and, like shares, sort largest first. */
  kind?: "words" | "figure" | "share";
  /** Left out on a phone. */
  isMinor?: boolean;
  cell(row: Row): ComponentChildren;
  /** With this, a press on the title sorts the table. */
  orderOf?(row: Row): string | number;
}

interface Props<Row> {
  /** For the style sheet, and for those who cannot see the table. */
  name: string;
  rows: readonly Row[];
  /** A column that does not apply is given as false. */
  columns: Array<Column<NoInfer<Row>> | false>;
  keyOf(row: Row): string | number;
  /** A column's title in lower case, after a minus sign for the reverse. Rows that tie keep their order. */
  sort?: string;
}

function sorted<Row>(rows: readonly Row[], { orderOf }: Column<Row>, direction: number): Row[] {
  const compare = (a: string | number, b: string | number): number =>
    typeof a === "number" ? Number(b) - a : a.localeCompare(String(b), undefined, { numeric: true });
  return rows.toSorted((a, b) => direction * compare(orderOf!(a), orderOf!(b)));
}

export function Table<Row>({ name, rows, columns: given, keyOf, sort = "" }: Props<Row>): VNode {
  const columns = given.filter((column) => column !== false);
  const isReversed = sort.startsWith("-");
  const chosen = columns.find(({ title }) => title.toLowerCase() === sort.replace("-", ""));
  const classOf = ({ kind = "words", isMinor }: Column<Row>): string => `${kind}${isMinor ? " wide" : ""}`;
  const heading = (column: Column<Row>): VNode => {
    const { title, kind = "words", orderOf } = column;
    const direction = (kind === "words") === isReversed ? "descending" : "ascending";
    const choose = (): void =>
      changeQuery({ sort: (column === chosen && !isReversed ? "-" : "") + title.toLowerCase() });
    return (
      <th key={title} class={classOf(column)} aria-sort={column === chosen ? direction : undefined}>
        {orderOf ? (
          <button type="button" class="plain" onClick={choose}>
            {title}
          </button>
        ) : (
          title
        )}
      </th>
    );
  };
  return (
    <div class="scroller">
      <table class={name} aria-label={name}>
        <thead>
          <tr>{columns.map(heading)}</tr>
        </thead>
        <tbody>
          {(chosen ? sorted(rows, chosen, isReversed ? -1 : 1) : rows).map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td key={column.title} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
