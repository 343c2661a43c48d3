<?php

declare(strict_types=1);

namespace Kermes;

/** @internal The ways in which phpredis turns a reply into a return value. */
enum Shape
{
    /** For rawCommand and scripts, whose replies may hold anything. */
    case Raw;
    case Boolean;
    case Float;
    case Floats;
    case Map;
    case Scores;
    case Type;
    case Info;
    case Clients;
    case Entries;
    case Description;
    case Popped;

    private const TYPES = ['string' => 1, 'set' => 2, 'list' => 3, 'zset' => 4, 'hash' => 5, 'stream' => 6];

    /** @param mixed $reply Anything but a Failure. */
    public function apply(mixed $reply): mixed
    {
        if ($reply === false) {
            return false;
        }
        return match ($this) {
            self::Raw => $reply,
            self::Boolean => $reply === 1 || $reply === true,
            self::Float => self::float($reply),
            self::Floats => array_map(self::Float->apply(...), $reply),
            self::Map => self::map($reply),
            self::Scores => array_map(self::float(...), self::map($reply)),
            self::Type => self::TYPES[$reply->text] ?? 0,
            self::Info => self::fields(explode("\r\n", $reply), ':'),
            self::Clients => array_map(
                fn (string $line) => self::fields(explode(' ', $line), '='),
                explode("\n", rtrim($reply, "\n")),
            ),
            self::Entries => array_map(self::map(...), array_column($reply ?? [], 1, 0)),
            self::Description => self::describe($reply),
            self::Popped => $reply ? [$reply[0], self::Scores->apply(array_merge(...$reply[1]))] : false,
        };
    }

    private static function float(string $text): float
    {
        return match ($text) {
            'inf' => INF,
            '-inf' => (-INF),
            default => (float) $text,
        };
    }

    public static function map(?array $pairs): array
    {
        $map = [];
        for ($index = 0, $count = \count($pairs ?? []); $index < $count; $index += 2) {
            $map[$pairs[$index]] = $pairs[$index + 1];
        }
        return $map;
    }

    /** @param list<string> $lines */
    private static function fields(array $lines, string $separator): array
    {
        $fields = [];
        foreach ($lines as $line) {
            if (str_contains($line, $separator) && $line[0] !== '#') {
                [$name, $value] = explode($separator, $line, 2);
                $fields[$name] = preg_match('/^\d+$/', $value) ? (int) $value : $value;
            }
        }
        return $fields;
    }

    /** In XINFO's replies a string names the element after it, and other elements stand alone. */
    private static function describe(array $items): array
    {
        [$description, $name] = [[], null];
        foreach ($items as $item) {
            $value = is_array($item) ? self::describe($item) : ($item === false ? null : $item);
            if ($name !== null) {
                [$description[$name], $name] = [$value, null];
            } elseif (is_array($item)) {
                $description[] = $value;
            } else {
                $name = $item;
            }
        }
        return $description;
    }
}
