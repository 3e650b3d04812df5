package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Table sets one of Halfway's contenders beside its peers.
type Table struct {
	Title   string
	Method  string   // a sentence or two on what was run
	Subject string   // the contender whose ratios are given
	Peers   []string // those that were not measured are left out
	Figures []Figure
	// NoRatios is for columns that are cases, not rivals.
	NoRatios bool
}

// Figure is a row of a Table.
type Figure struct {
	Key           string // in a Sample
	Name, Unit    string
	LowerIsBetter bool
	// Targets gives, by peer, how many times better the subject should be: 5 asks
	// for a fifth of the peer's value where lower is better.
	Targets map[string]float64
	// Bound, unless 0, is a value that the subject should reach whatever its peers do.
	Bound float64
}

type tableRecord struct {
	Suite      string      `json:"suite"`
	Title      string      `json:"title"`
	Method     string      `json:"method"`
	Contenders []string    `json:"contenders"` // the subject, then its peers
	Rows       []rowRecord `json:"rows"`
}

type rowRecord struct {
	Key     string               `json:"key"`
	Name    string               `json:"name"`
	Unit    string               `json:"unit"`
	Medians map[string]float64   `json:"medians"`
	Rounds  map[string][]float64 `json:"rounds"`
	Ratios  map[string]float64   `json:"ratios"` // by peer; above 1 the subject is better
	Targets []targetRecord       `json:"targets,omitempty"`
}

type targetRecord struct {
	Target string `json:"target"`
	Met    bool   `json:"met"`
	// Peer and Ratio are set unless the target is a bound.
	Peer  string  `json:"peer,omitempty"`
	Ratio float64 `json:"ratio,omitempty"`
}

// Report adds a table to the suite's output. One Results may feed several tables.
func (b *Bench) Report(table Table, results Results) {
	peers := slices.DeleteFunc(slices.Clone(table.Peers), func(peer string) bool { return results[peer] == nil })
	record := tableRecord{Suite: b.name, Title: table.Title, Method: table.Method, Contenders: append([]string{table.Subject}, peers...)}
	for _, figure := range table.Figures {
		row := figure.row(record.Contenders, results)
		if table.NoRatios {
			clear(row.Ratios)
		}
		record.Rows = append(record.Rows, row)
	}
	b.tables = append(b.tables, record)
}

func (f Figure) row(contenders []string, results Results) rowRecord {
	row := rowRecord{
		Key: f.Key, Name: f.Name, Unit: f.Unit,
		Medians: map[string]float64{}, Rounds: map[string][]float64{}, Ratios: map[string]float64{},
	}
	for _, name := range contenders {
		if median, ok := results.Median(name, f.Key); ok {
			row.Medians[name], row.Rounds[name] = median, results[name][f.Key]
		}
	}
	ours, measured := row.Medians[contenders[0]]
	if !measured {
		return row
	}
	for _, peer := range contenders[1:] {
		theirs := row.Medians[peer]
		if ours <= 0 || theirs <= 0 {
			continue
		}
		row.Ratios[peer] = f.advantage(ours, theirs)
		if target, ok := f.Targets[peer]; ok {
			row.Targets = append(row.Targets, targetRecord{fmt.Sprintf("%gx %s", target, peer), row.Ratios[peer] >= target, peer, target})
		}
	}
	if f.Bound != 0 {
		limit := "at least"
		if f.LowerIsBetter {
			limit = "at most"
		}
		row.Targets = append(row.Targets, targetRecord{Target: fmt.Sprintf("%s %g", limit, f.Bound), Met: f.advantage(ours, f.Bound) >= 1})
	}
	return row
}

func (f Figure) advantage(ours, theirs float64) float64 {
	if f.LowerIsBetter {
		return theirs / ours
	}
	return ours / theirs
}

func (t tableRecord) markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "### %s\n\n%s\n\n", t.Title, t.Method)
	fmt.Fprintf(&text, "| Figure | %s | Target |\n", strings.Join(t.Contenders, " | "))
	fmt.Fprintf(&text, "|---|%s---|\n", strings.Repeat("--:|", len(t.Contenders)))
	for _, row := range t.Rows {
		cells := []string{strings.TrimSuffix(row.Name+", "+row.Unit, ", ")}
		for _, name := range t.Contenders {
			cells = append(cells, row.cell(name))
		}
		var verdicts []string
		for _, target := range row.Targets {
			verdict := ": **missed**"
			if target.Met {
				verdict = ": met"
			}
			verdicts = append(verdicts, target.Target+verdict)
		}
		fmt.Fprintf(&text, "| %s | %s |\n", strings.Join(cells, " | "), strings.Join(verdicts, "; "))
	}
	return text.String()
}

// cell gives a median to at least three figures, and for a peer the ratio.
func (r rowRecord) cell(contender string) string {
	median, ok := r.Medians[contender]
	if !ok {
		return "-"
	}
	decimals := 0
	if median > 0 {
		decimals = max(0, 2-int(math.Floor(math.Log10(median))))
	}
	text := strconv.FormatFloat(median, 'f', decimals, 64)
	if ratio, ok := r.Ratios[contender]; ok {
		text += fmt.Sprintf(" (%.2fx)", ratio)
	}
	return text
}
