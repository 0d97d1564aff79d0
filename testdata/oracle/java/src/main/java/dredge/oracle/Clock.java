package dredge.oracle;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.TimeZone;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Handle;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/**
 * A clock that tests set. Paimon asks the JDK for the time directly, so in a JVM that has this jar
 * as its agent, those calls in Paimon's classes are pointed here as the classes load.
 */
public final class Clock {
    private static volatile boolean installed;
    private static volatile long stoppedAt;

    private Clock() {}

    /** Stops the whole JVM's clock at a time, in a zone. */
    record Set(long millis, String zone) implements Command {
        @Override
        public Object run(TableRef ref) {
            if (!installed) {
                throw new IllegalStateException("this JVM was started without the agent that sets its clock");
            }
            TimeZone.setDefault(TimeZone.getTimeZone(ZoneId.of(zone)));
            stoppedAt = millis;
            return null;
        }
    }

    public static long currentTimeMillis() {
        return stoppedAt == 0 ? System.currentTimeMillis() : stoppedAt;
    }

    public static LocalDateTime now() {
        return now(ZoneId.systemDefault());
    }

    public static LocalDateTime now(ZoneId zone) {
        return LocalDateTime.ofInstant(Instant.ofEpochMilli(currentTimeMillis()), zone);
    }

    public static void premain(String arguments, Instrumentation jvm) {
        jvm.addTransformer(new ClassFileTransformer() {
            @Override
            public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
                boolean paimons = name != null && name.startsWith("org/apache/paimon/") && !name.contains("/shade");
                return paimons ? redirect(code) : null;
            }
        });
        installed = true;
    }

    private static byte[] redirect(byte[] code) {
        ClassReader reader = new ClassReader(code);
        ClassWriter writer = new ClassWriter(reader, 0);
        reader.accept(new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String name, String type, String signature, String[] thrown) {
                return new Redirection(super.visitMethod(access, name, type, signature, thrown));
            }
        }, 0);
        return writer.toByteArray();
    }

    private static final class Redirection extends MethodVisitor {
        Redirection(MethodVisitor next) {
            super(Opcodes.ASM9, next);
        }

        @Override
        public void visitMethodInsn(int opcode, String owner, String name, String type, boolean onInterface) {
            super.visitMethodInsn(opcode, ownerOf(owner, name, type), name, type, onInterface);
        }

        /** Snapshot expiry asks through a method reference. */
        @Override
        public void visitInvokeDynamicInsn(String name, String type, Handle bootstrap, Object... arguments) {
            Object[] redirected = arguments.clone();
            for (int i = 0; i < arguments.length; i++) {
                if (arguments[i] instanceof Handle to) {
                    String owner = ownerOf(to.getOwner(), to.getName(), to.getDesc());
                    redirected[i] = new Handle(to.getTag(), owner, to.getName(), to.getDesc(), to.isInterface());
                }
            }
            super.visitInvokeDynamicInsn(name, type, bootstrap, redirected);
        }

        private static String ownerOf(String owner, String name, String type) {
            boolean asksTime = owner.equals("java/lang/System") && name.equals("currentTimeMillis")
                    || owner.equals("java/time/LocalDateTime") && name.equals("now") && !type.contains("Clock");
            return asksTime ? Type.getInternalName(Clock.class) : owner;
        }
    }
}
