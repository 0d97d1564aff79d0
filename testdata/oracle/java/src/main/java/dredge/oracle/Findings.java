package dredge.oracle;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** What a comparison found wrong, and how much it had to look at. Go's Comparison type documents the components. */
record Findings(List<Fault> faults, Map<String, Long> counts, List<NewFile> ours, List<NewFile> theirs) {
    private static final int MAX_TEXT = 700;

    record Fault(String check, String detail) {}

    record NewFile(String path, int level, boolean changelog) {}

    Findings() {
        this(new ArrayList<>(), new TreeMap<>(), new ArrayList<>(), new ArrayList<>());
    }

    void count(String what, long n) {
        counts.merge(what, n, Long::sum);
    }

    /** Keeps each check's first fault only, since one cause tends to bring hundreds. */
    void fault(String check, String format, Object... arguments) {
        if (faults.stream().noneMatch(fault -> fault.check().equals(check))) {
            Object[] texts = new Object[arguments.length];
            for (int i = 0; i < texts.length; i++) {
                String text = String.valueOf(arguments[i]).replaceAll("(.{5})\\1{8,}+", "$1...");
                texts[i] = text.length() > MAX_TEXT ? text.substring(0, MAX_TEXT) + "..." : text;
            }
            faults.add(new Fault(check, String.format(format, texts)));
        }
    }

    void equal(String check, Object where, Object got, Object want) {
        if (!Objects.equals(got, want)) {
            fault(check, "%s: got %s, want %s", where, got, want);
        }
    }

    void sameInOrder(String check, Object where, List<?> got, List<?> want) {
        for (int i = 0; i < Math.max(got.size(), want.size()); i++) {
            Object a = i < got.size() ? got.get(i) : "nothing";
            Object b = i < want.size() ? want.get(i) : "nothing";
            if (!a.equals(b)) {
                fault(check, "%s, number %s (got %s in all, want %s):\ngot  %s\nwant %s", where, i, got.size(), want.size(), a, b);
                return;
            }
        }
    }

    void sameInAnyOrder(String check, Object where, List<?> got, List<?> want) {
        Map<Object, Integer> surplus = surplus(got, want);
        if (!surplus.isEmpty()) {
            fault(check, "%s (got %s in all, want %s):\nextra   %s\nmissing %s", where, got.size(), want.size(),
                    surplus.keySet().stream().filter(item -> surplus.get(item) > 0).toList(),
                    surplus.keySet().stream().filter(item -> surplus.get(item) < 0).toList());
        }
    }

    /** How many more times each item is in one list than in another, where that is not 0. */
    static Map<Object, Integer> surplus(List<?> a, List<?> b) {
        Map<Object, Integer> surplus = new HashMap<>();
        if (!a.equals(b)) {
            a.forEach(item -> surplus.merge(item, 1, Integer::sum));
            b.forEach(item -> surplus.merge(item, -1, Integer::sum));
            surplus.values().removeIf(n -> n == 0);
        }
        return surplus;
    }
}
