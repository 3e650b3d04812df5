package main

import (
	"encoding/json"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"
)

// resultsHeading starts the part of the page that publish writes.
const resultsHeading = "## Results\n"

// publish puts saved runs in a page's results, and their chart beside it. Of two
// tables with one title, the later run's stands.
func publish(page string, saved []string) error {
	var tables []tableRecord
	for _, path := range saved {
		var run runRecord
		text, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(text, &run)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		for _, table := range run.Tables {
			table.Method += fmt.Sprintf(" (Suite `%s`; rounds: %d.)", table.Suite, run.Rounds)
			if i := slices.IndexFunc(tables, func(t tableRecord) bool { return t.Title == table.Title }); i >= 0 {
				tables[i] = table
			} else {
				tables = append(tables, table)
			}
		}
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	prose, _, _ := strings.Cut(string(text), resultsHeading)
	parts := []string{prose + resultsHeading}
	for _, table := range tables {
		parts = append(parts, table.markdown())
	}
	if err := os.WriteFile(strings.TrimSuffix(page, ".md")+".svg", []byte(chart(tables)), 0o644); err != nil {
		return err
	}
	return os.WriteFile(page, []byte(strings.Join(parts, "\n")), 0o644)
}

// chart draws each ratio that has a target, on a logarithmic scale.
func chart(tables []tableRecord) string {
	const width, left, perDoubling, lowest, highest, line = 980, 500, 70, 0.25, 16, 17
	x := func(ratio float64) float64 {
		return left + perDoubling*math.Log2(min(max(ratio, lowest), highest)/lowest)
	}
	var rows strings.Builder
	y := 2 * line
	for _, table := range tables {
		heading := table.Title
		for _, row := range table.Rows {
			for _, target := range row.Targets {
				if target.Peer == "" {
					continue
				}
				if y += line; heading != "" {
					fmt.Fprintf(&rows, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y+6, html.EscapeString(heading))
					y, heading = y+line+6, ""
				}
				ratio, colour := row.Ratios[target.Peer], map[bool]string{true: "#2a7d5f", false: "#c8553d"}[target.Met]
				fmt.Fprintf(&rows, `<text x="22" y="%d">%s · %s</text>`, y, html.EscapeString(strings.ReplaceAll(row.Name, "`", "")), html.EscapeString(target.Peer))
				fmt.Fprintf(&rows, `<rect x="%.0f" y="%d" width="%.0f" height="11" fill="%s"/>`, min(x(1), x(ratio)), y-10, max(math.Abs(x(ratio)-x(1)), 1), colour)
				fmt.Fprintf(&rows, `<rect x="%.0f" y="%d" width="2" height="15"/>`, x(target.Ratio)-1, y-12)
				fmt.Fprintf(&rows, `<text x="%d" y="%d" text-anchor="end" fill="%s">%.2fx</text>`+"\n", width-8, y, colour, ratio)
			}
		}
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`+"\n", width, y+line)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="10" y="20">Halfway against each peer; right is better. The black mark is the target.</text>` + "\n")
	for ratio := lowest; ratio <= highest; ratio *= 2 {
		fmt.Fprintf(&svg, `<text x="%.0f" y="20" text-anchor="middle">%gx</text>`, x(ratio), ratio)
		fmt.Fprintf(&svg, `<rect x="%.0f" y="26" width="1" height="%d" fill="#ddd"/>`+"\n", x(ratio), y-20)
	}
	return svg.String() + rows.String() + "</svg>\n"
}
