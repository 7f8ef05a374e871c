package xlsx

import (
	"archive/zip"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// scan reads through a sheet for two things that excelize does not give while
// streaming: its merged cells, and whether it is whole. On broken XML excelize
// just stops, and the rows after it would go unverified with nobody told.
func (w *workbook) scan(name string) (merged merges, err error) {
	part, err := w.sheetPart(name)
	if err != nil {
		return merged, err
	}
	r, err := part.Open()
	if err != nil {
		return merged, err
	}
	defer r.Close()
	for decoder := w.decoder(r); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			slices.SortFunc(merged.ahead, func(a, b merge) int { return cmp.Compare(a.top, b.top) })
			return merged, nil
		}
		if err != nil {
			return merged, fmt.Errorf("sheet %q: %w", name, err)
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "mergeCell" && len(start.Attr) > 0 {
			first, last, _ := strings.Cut(start.Attr[0].Value, ":")
			column, top, firstErr := excelize.CellNameToCoordinates(first)
			_, bottom, lastErr := excelize.CellNameToCoordinates(last)
			if firstErr == nil && lastErr == nil && bottom > top {
				merged.ahead = append(merged.ahead, merge{column: column - 1, top: top, bottom: bottom})
			}
		}
	}
}

func (w *workbook) decoder(r io.Reader) *xml.Decoder {
	decoder := xml.NewDecoder(r)
	decoder.CharsetReader = w.file.CharsetReader
	return decoder
}

// sheetPart finds the part of the archive that holds a sheet.
func (w *workbook) sheetPart(name string) (*zip.File, error) {
	var relationships struct {
		List []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	if part := w.part("workbook.xml.rels"); part != nil {
		r, err := part.Open()
		if err != nil {
			return nil, err
		}
		defer r.Close()
		if err := w.decoder(r).Decode(&relationships); err != nil {
			return nil, err
		}
	}
	for _, listed := range w.file.WorkBook.Sheets.Sheet {
		for _, relationship := range relationships.List {
			if listed.Name != name || listed.ID != relationship.ID {
				continue
			}
			if part := w.part(path.Clean("/" + slashes(relationship.Target))); part != nil {
				return part, nil
			}
		}
	}
	return nil, fmt.Errorf("sheet %q is missing", name)
}

func (w *workbook) part(suffix string) *zip.File {
	for _, part := range w.archive.File {
		if strings.HasSuffix("/"+slashes(part.Name), slashes(suffix)) {
			return part
		}
	}
	return nil
}

func slashes(name string) string { return strings.ToLower(strings.ReplaceAll(name, `\`, "/")) }

// merge is a cell that spans rows. Only the first stores its value, but a
// country that is written once for several customers is meant for them all.
type merge struct {
	column, top, bottom int
	value               string
}

type merges struct {
	ahead   []merge // by their top rows
	current []merge
}

// fill gives a row the values of the merged cells that reach into it. It must
// see each row in turn.
func (m *merges) fill(line int, cells []string) []string {
	m.current = slices.DeleteFunc(m.current, func(c merge) bool { return c.bottom < line })
	for _, c := range m.current {
		cells = append(cells, make([]string, max(0, c.column+1-len(cells)))...)
		cells[c.column] = c.value
	}
	for ; len(m.ahead) > 0 && m.ahead[0].top <= line; m.ahead = m.ahead[1:] {
		if c := m.ahead[0]; c.column < len(cells) && cells[c.column] != "" {
			c.value = cells[c.column]
			m.current = append(m.current, c)
		}
	}
	return cells
}
