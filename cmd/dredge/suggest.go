package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const mostSuggestions = 4

// unknownCommand also knows the commands that cobra adds as it runs.
func unknownCommand(root *cobra.Command, word string) error {
	names := []string{"help", "completion"}
	if slices.Contains(names, word) {
		return nil
	}
	for _, command := range root.Commands() {
		names = append(names, command.Name())
	}
	return fmt.Errorf("unknown command %q; %s", word, suggest(commandName(word), names, "", "dredge help lists them"))
}

// onlyFlags is cobra.NoArgs, which would call a stray word an unknown command.
func onlyFlags(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("%q follows no flag; dredge help %s lists them", args[0], command.Name())
}

// explainFlagError adds a suggestion to the error for a flag that a command does not have.
func explainFlagError(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	// After one dash, pflag takes a word for a row of one-letter flags.
	dashes, word := "--", unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		dashes = "-"
		word, _, _ = strings.Cut(letters, "=") // The value may be a secret.
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && len(flag.Name) > 1 {
			names = append(names, flag.Name)
		}
	})
	help := strings.Replace(command.CommandPath(), "dredge", "dredge help", 1)
	return fmt.Errorf("unknown flag: %s%s; %s", dashes, word, suggest(commandName(word), names, "--", help+" lists them"))
}

// suggest names those that word is most like: a few slips away, or else spelled out from it.
func suggest(word string, names []string, prefix, otherwise string) string {
	var nearest []string
	least := min(len(word)/3, 3)
	for _, name := range names {
		if slips := editDistance(word, name); slips < least {
			nearest, least = []string{name}, slips
		} else if slips == least {
			nearest = append(nearest, name)
		}
	}
	if len(nearest) == 0 {
		nearest = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !abbreviates(word, name) })
	}
	if len(nearest) == 0 || len(nearest) > mostSuggestions {
		return otherwise
	}
	slices.Sort(nearest)
	return "did you mean " + prefix + strings.Join(nearest, " or "+prefix) + "?"
}

// abbreviates reports whether each part of word starts like a part of name, as
// those of remove_orphans do in remove_orphan_files.
func abbreviates(word, name string) bool {
	const stem = 5
	for part := range strings.SplitSeq(word, "_") {
		if len(part) < 3 || !strings.Contains("_"+name, "_"+part[:min(len(part), stem)]) {
			return false
		}
	}
	return true
}

// editDistance counts the letters that are added, dropped, changed, or swapped with the next.
func editDistance(a, b string) int {
	var twoAbove, above []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = above[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(twoAbove[j-2], above[j], row[j-1])
			default:
				row[j] = 1 + min(above[j-1], above[j], row[j-1])
			}
		}
		twoAbove, above = above, row
	}
	return above[len(b)]
}
