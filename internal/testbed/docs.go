package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// DocCommands returns the lines of the first sh block beneath a heading of a page,
// with continued lines joined.
func DocCommands(t T, page, heading string) (commands []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), page))
	_, section, hasHeading := strings.Cut(string(text), "# "+heading+"\n")
	_, block, hasBlock := strings.Cut(section, "```sh\n")
	if err != nil || !hasHeading || !hasBlock {
		t.Fatalf("%s has no commands under %q: %v", page, heading, err)
	}
	block, _, _ = strings.Cut(block, "```")
	for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			commands = append(commands, line)
		}
	}
	return commands
}

// Shell runs a line as a user would type it, and returns its output. It must
// succeed. One that ends in & is left running once it has printed something.
func (c Client) Shell(line string) string {
	c.T.Helper()
	code, _, _ := strings.Cut(line, "  # ")
	code, background := strings.CutSuffix(strings.TrimSpace(code), " &")
	if background {
		code = "exec " + code
	}
	command := exec.Command("bash", "-o", "pipefail", "-ec", code)
	command.Env, command.Dir = c.Env, c.Getenv("HOME")
	p := Start(c.T, command)
	if background {
		Eventually(c.T, line+" is ready", func() bool { return p.Output() != "" || p.Exited() })
	}
	if (!background || p.Exited()) && p.Wait() != 0 {
		c.T.Fatalf("%s: exit status %d", line, p.Wait())
	}
	return p.Output()
}
