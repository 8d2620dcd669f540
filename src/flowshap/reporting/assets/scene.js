// Reads a row out of the payload, for both the page and the flow picture.

const ALL_ROWS = -1;

// Decodes only the line that is asked for. Four base64 characters hold three bytes.
function unpack(text, line, length, Type = Float32Array) {
  const size = length * Type.BYTES_PER_ELEMENT;
  const start = line * size;
  const chunk = atob(text.slice(4 * Math.floor(start / 3), 4 * Math.ceil((start + size) / 3)));
  const bytes = new Uint8Array(size);
  for (let i = 0; i < size; i++) bytes[i] = chunk.charCodeAt(i + (start % 3));
  return new Type(bytes.buffer);
}

// What is known of a row, or of all rows, beside its credit.
function sceneOf(data, { row, output: index }) {
  const output = data.outputs[index];
  const signed = row !== ALL_ROWS;
  const codes = signed && unpack(data.codes, row, data.labels.length, Float64Array);
  const cell = (column) => {
    if (!signed || column === null) return { text: "", key: "" };
    const [code, labels] = [codes[column], data.labels[column]];
    if (Number.isNaN(code)) return { text: "missing", key: "missing" };
    return labels
      ? { text: labels[code], key: labels[code] }
      : { text: datum(code), key: code };
  };
  const prediction = signed
    ? unpack(output.predictions, row, 1, Float64Array)[0]
    : output.meanPrediction;
  const own = signed && output.bases ? unpack(output.bases, row, 1, Float64Array)[0] : output.base;
  const base = output.atBase.includes(row) ? prediction : own;
  const baseName = !signed && output.bases !== null ? "mean base" : output.ends[0];
  const { scale, outcome } = output;
  return { row, output, signed, cell, prediction, base, baseName, scale, outcome };
}
