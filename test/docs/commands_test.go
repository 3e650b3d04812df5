package docs_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// help is what --help says of a command.
type help struct{ commands, flags []string }

// checker compares command lines with the binary's own help.
type checker struct {
	user    testbed.Client
	helps   map[string]help
	checked int
}

func newChecker(t *testing.T) *checker {
	return &checker{user: testbed.NewClient(t), helps: map[string]help{}}
}

func (c *checker) help(command []string) help {
	name := strings.Join(command, " ")
	h, known := c.helps[name]
	if known {
		return h
	}
	_, text, _ := strings.Cut(c.user.Run(slices.Concat(command, []string{"--help"})...), "Usage:\n")
	for section := range strings.SplitSeq(text, "\n\n") {
		title, rows, _ := strings.Cut(section, "\n")
		for row := range strings.Lines(rows) {
			switch words := strings.Fields(strings.ReplaceAll(row, ",", "")); {
			case strings.HasSuffix(title, "Flags:"):
				if h.flags = append(h.flags, words[0]); !strings.HasPrefix(words[0], "--") {
					h.flags = append(h.flags, words[1])
				}
			case strings.HasSuffix(title, ":") && title != "Examples:" && title != "Aliases:":
				h.commands = append(h.commands, words[0])
			}
		}
	}
	c.helps[name] = h
	return h
}

// check returns what is unknown among the words after "halfway". The command ends
// at an operator, a comment, or a quote that closes around it.
func (c *checker) check(arguments string) (unknown []string) {
	c.checked++
	var command []string
	for _, word := range regexp.MustCompile(`"[^"]*"|'[^']*'|[|;&)<>#"']|[^\s|;&)<>"']+`).FindAllString(arguments, -1) {
		if len(word) == 1 && strings.ContainsAny(word, `|;&)<>#"'`) {
			break
		}
		name, _, _ := strings.Cut(word, "=")
		switch h := c.help(command); {
		case strings.HasPrefix(name, "-") && name != "-":
			if !slices.Contains(h.flags, name) {
				unknown = append(unknown, name)
			}
		case slices.Contains(h.commands, word):
			command = append(command, word)
		case h.commands != nil:
			return append(unknown, word)
		}
	}
	return unknown
}

// checkLine checks each use of the command in a line of shell.
func (c *checker) checkLine(line string) (unknown []string) {
	for {
		before, rest, found := strings.Cut(line, "halfway ")
		if !found {
			return unknown
		}
		// It also names a user, a container and an image, as in: sudo -u halfway halfway restore
		if !regexp.MustCompile(`[\w/.-]$|(^| )-\S+ +$`).MatchString(before) && !strings.HasPrefix(rest, "halfway ") {
			unknown = append(unknown, c.check(rest)...)
		}
		line = rest
	}
}

func TestEveryCommandAndFlagInTheManualExists(t *testing.T) {
	t.Parallel()
	c := newChecker(t)
	for _, p := range allPages(t) {
		var lines []string
		for _, b := range p.blocks {
			if b.language == "sh" || b.language == "console" {
				lines = append(lines, b.lines()...)
			}
		}
		for _, span := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(p.prose, -1) {
			line := strings.ReplaceAll(span[1], "\n", " ")
			// Prose often leaves the program's name out, as in: expose --public
			if first, _, _ := strings.Cut(line, " "); strings.Contains(line, " --") && slices.Contains(c.help(nil).commands, first) {
				line = "halfway " + line
			}
			lines = append(lines, line)
		}
		for _, line := range lines {
			if unknown := c.checkLine(line); unknown != nil {
				t.Errorf("%s: halfway does not know %q in: %s", p.name, unknown, line)
			}
		}
	}
	if c.checked < 100 {
		t.Errorf("only %d commands were found in the manual", c.checked)
	}
}

func TestTheCheckerFindsMistakes(t *testing.T) {
	t.Parallel()
	c := newChecker(t)
	for line, want := range map[string][]string{
		`halfway key make x`:                                      {"make"},
		`halfway expose a 22 --publik --port=2 -x`:                {"--publik", "-x"},
		`a$ halfway ls && halfway queue list --pin x`:             {"--pin"},
		`curl -H "Authorization: $(halfway token a --tll 1h)" -f`: {"--tll"},
		`sudo -u halfway halfway restore x --date y | wc -l`:      {"--date"},
	} {
		assert.Same(t, line, c.checkLine(line), want)
	}
}

func TestBothWaysToAskForTheVersionAgree(t *testing.T) {
	t.Parallel()
	user := testbed.NewClient(t)
	assert.Contains(t, user.Run("version"), strings.TrimSpace(user.Run("--version"))+" (")
}
