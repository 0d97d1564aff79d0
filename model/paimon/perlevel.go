package paimon

import (
	"fmt"
	"strconv"
	"strings"
)

// PerLevel reads an option that has a value for some levels of a merge tree. It is
// written either as "0:avro,3:parquet", or as one option for each level, such as key.0.
func (o Options) PerLevel(key string) (map[int32]string, error) {
	var pairs [][2]string
	if text, set := o[key]; set {
		for pair := range strings.SplitSeq(text, ",") {
			if pair = unquoted(pair); pair != "" {
				level, value, _ := strings.Cut(pair, ":")
				pairs = append(pairs, [2]string{unquoted(level), unquoted(value)})
			}
		}
	} else {
		for name, value := range o {
			if level, ok := strings.CutPrefix(name, key+"."); ok {
				pairs = append(pairs, [2]string{level, value})
			}
		}
	}
	values := map[int32]string{}
	for _, pair := range pairs {
		level, err := strconv.ParseInt(pair[0], 10, 32)
		if err != nil || pair[1] == "" {
			return nil, fmt.Errorf("option %s: %q is not a level and its value", key, pair[0]+":"+pair[1])
		}
		values[int32(level)] = pair[1]
	}
	return values, nil
}

func unquoted(text string) string {
	text = strings.TrimSpace(text)
	for _, quote := range []string{`"`, `'`} {
		if strings.Count(text, quote) == 2 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return text[1 : len(text)-1]
		}
	}
	return text
}
