<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Places on the globe. */
trait Geo
{
    public function geoPos(string $key, string ...$members): self|array|false
    {
        return $this->send(['GEOPOS', $this->prefix . $key, ...$members], Shape::Raw);
    }

    public function geoHash(string $key, string ...$members): self|array|false
    {
        return $this->send(['GEOHASH', $this->prefix . $key, ...$members]);
    }

    public function geoDist(string $key, string $from, string $to, ?string $unit = null): self|float|false
    {
        return $this->send(['GEODIST', $this->prefix . $key, $from, $to, ...(array) $unit], Shape::Float);
    }

    public function geoSearchStore(
        string $target,
        string $key,
        array|string $centre,
        array|int|float $area,
        string $unit,
        array $options = [],
    ): self|int|false {
        return $this->send([
            'GEOSEARCHSTORE',
            $this->prefix . $target,
            $this->prefix . $key,
            ...self::area($centre, $area, $unit),
            ...self::geoOptions($options),
        ]);
    }

    /** Takes longitudes, latitudes and members in turn, and then an optional array such as ['nx']. */
    public function geoAdd(string $key, mixed ...$places): self|int|false
    {
        $options = \is_array(end($places)) ? Words::options(array_pop($places), ['NX', 'XX', 'CH']) : [];
        return $this->send(['GEOADD', $this->prefix . $key, ...$options, ...$places]);
    }

    public function geoRadius(
        string $key,
        float $longitude,
        float $latitude,
        float $radius,
        string $unit,
        array $options = [],
    ): self|array|int|false {
        $numbers = array_map(Words::number(...), [$longitude, $latitude, $radius]);
        return $this->nearby(['GEORADIUS', $this->prefix . $key, ...$numbers, $unit], $options);
    }

    public function geoRadiusByMember(
        string $key,
        string $member,
        float $radius,
        string $unit,
        array $options = [],
    ): self|array|int|false {
        $words = ['GEORADIUSBYMEMBER', $this->prefix . $key, $member, Words::number($radius), $unit];
        return $this->nearby($words, $options);
    }

    /**
     * @param array|string $centre A longitude and a latitude, or a member.
     * @param array|int|float $area A width and a height, or a radius.
     */
    public function geoSearch(
        string $key,
        array|string $centre,
        array|int|float $area,
        string $unit,
        array $options = [],
    ): self|array|false {
        $words = ['GEOSEARCH', $this->prefix . $key, ...self::area($centre, $area, $unit)];
        $options = self::geoOptions($options);
        $byMember = fn (array $found) => \is_array($found[0] ?? null)
            ? array_combine(array_column($found, 0), array_map(fn (array $place) => \array_slice($place, 1), $found))
            : $found;
        return $this->send([...$words, ...$options], $byMember);
    }

    private function nearby(array $words, array $options): mixed
    {
        foreach (array_chunk(Words::options($options, [], ['STORE', 'STOREDIST']), 2) as [$name, $target]) {
            array_push($words, $name, $this->prefix . $target);
        }
        $options = array_diff_key(array_change_key_case($options), ['storedist' => null]);
        return $this->send([...$words, ...self::geoOptions($options)], Shape::Raw);
    }

    private static function area(array|string $centre, array|int|float $area, string $unit): array
    {
        return [
            \is_array($centre) ? 'FROMLONLAT' : 'FROMMEMBER',
            ...array_map(Words::number(...), array_values((array) $centre)),
            \is_array($area) ? 'BYBOX' : 'BYRADIUS',
            ...array_map(Words::number(...), array_values((array) $area)),
            $unit,
        ];
    }

    private static function geoOptions(array $options): array
    {
        $flags = ['WITHCOORD', 'WITHDIST', 'WITHHASH', 'ASC', 'DESC', 'ANY', 'STOREDIST'];
        return Words::options($options, $flags, ['COUNT']);
    }
}
