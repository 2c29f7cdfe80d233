// Speaks the protocol of driver.py on standard input and output.

import java.io.*;
import java.util.List;

public class Conversation {
    private static final PrintStream OUT = System.out;

    public interface Answerer {
        Object answer(String action, List<String> words) throws Exception;
    }

    public static void hold(Answerer answerer) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var words = List.of(line.split(" "));
            try {
                say("ok " + answerer.answer(words.get(0), words.subList(1, words.size())));
            } catch (Exception error) {
                say("error " + error.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    public static void say(String line) {
        OUT.println(line);
    }
}
