// Command tunnelload measures and checks a TCP tunnel from the outside.
//
// Start the backend with "serve", point the tunnel at it, and aim the other
// commands at the tunnel's entrance. Every address must be on loopback.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/halfway/test/tools/tunnelload/load"
)

const usage = `usage:
  tunnelload serve ADDR                 be the backend
  tunnelload run [flags] ADDR           measure; prints one JSON object
  tunnelload check [flags] ADDR         test correctness; one line per case
  tunnelload hold [flags] ADDR SECONDS  echo verified data; prints the longest stall
Add -h after a command to list its flags.`

var (
	errUsage        = errors.New("wrong usage")
	errChecksFailed = errors.New("checks failed")
)

func main() {
	commands := map[string]func(*flag.FlagSet, []string) error{
		"serve": serve, "run": run, "check": check, "hold": hold,
	}
	err := errUsage
	if len(os.Args) > 1 && commands[os.Args[1]] != nil {
		err = commands[os.Args[1]](flag.NewFlagSet(os.Args[1], flag.ExitOnError), os.Args[2:])
	}
	switch {
	case err == nil:
	case errors.Is(err, errUsage):
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	case errors.Is(err, errChecksFailed): // the summary stays the last line
		os.Exit(1)
	default:
		fmt.Fprintln(os.Stderr, "tunnelload:", err)
		os.Exit(1)
	}
}

func serve(flags *flag.FlagSet, args []string) error {
	if flags.Parse(args) != nil || flags.NArg() != 1 {
		return errUsage
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	backend, err := load.Serve(flags.Arg(0))
	if err != nil {
		return err
	}
	fmt.Println("listening on", backend.Addr())
	<-ctx.Done()
	return backend.Close()
}

func run(flags *flag.FlagSet, args []string) error {
	plan := load.Plan{Watch: map[string][]int{}}
	flags.DurationVar(&plan.Duration, "d", time.Second, "duration of each case")
	flags.Func("only", "run only the cases matching this `regexp`", func(text string) (err error) {
		plan.Only, err = regexp.Compile(text)
		return err
	})
	flags.Func("watch", "report CPU per GB and memory of `NAME=PID,PID` (Linux; repeatable)", func(text string) error {
		name, list, _ := strings.Cut(text, "=")
		for field := range strings.SplitSeq(list, ",") {
			pid, err := strconv.Atoi(field)
			if err != nil {
				return errors.New("want NAME=PID,PID")
			}
			if _, err := os.Stat("/proc/" + field); err != nil {
				return err
			}
			plan.Watch[name] = append(plan.Watch[name], pid)
		}
		return nil
	})
	if flags.Parse(args) != nil || flags.NArg() != 1 || plan.Duration <= 0 {
		return errUsage
	}
	results, err := load.Run(flags.Arg(0), plan)
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(results))
}

func check(flags *flag.FlagSet, args []string) error {
	limit := flags.Duration("timeout", 10*time.Second, "time limit of each connection")
	if flags.Parse(args) != nil || flags.NArg() != 1 {
		return errUsage
	}
	checks, failed := load.Checks(flags.Arg(0), *limit), 0
	for _, check := range checks {
		if err := check.Run(); err != nil {
			failed++
			fmt.Printf("FAIL %s: %v\n", check.Name, err)
		} else {
			fmt.Printf("ok   %s\n", check.Name)
		}
	}
	fmt.Printf("%d passed, %d failed\n", len(checks)-failed, failed)
	if failed > 0 {
		return errChecksFailed
	}
	return nil
}

func hold(flags *flag.FlagSet, args []string) error {
	maxStall := flags.Duration("max-stall", 30*time.Second, "fail if one echo takes longer")
	pause := flags.Duration("pause", time.Millisecond, "pause between echoes on a connection")
	if flags.Parse(args) != nil || flags.NArg() != 2 {
		return errUsage
	}
	duration, err := time.ParseDuration(flags.Arg(1) + "s")
	if err != nil || duration <= 0 {
		return errUsage
	}
	ctx, cancel := context.WithTimeout(context.Background(), duration)
	defer cancel()
	holding, err := load.Hold(ctx, flags.Arg(0), *maxStall, *pause)
	if err != nil {
		return err
	}
	longest, err := holding.Wait()
	if err == nil {
		fmt.Printf("ok: %d bytes verified, longest stall %.1f ms\n", holding.Verified(), longest.Seconds()*1000)
	}
	return err
}
